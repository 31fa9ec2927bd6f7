import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown, Terminal } from "lucide-react";
import { useEffect, useLayoutEffect, useRef, useState } from "react";
import type { Task } from "../api/schema";
import { t } from "../i18n";
import { isOpen } from "../model/events";
import type { Transcript } from "../model/transcript";
import { Button } from "../ui/button";
import { Empty, Failure, Loading } from "../ui/states";
import { EntryRow } from "./entry";
import { useTranscript } from "./use-transcript";

const LINE_PX = 20;

export function Output({ task }: { task: Task }) {
  const live = isOpen(task.status);
  const { transcript, error, fill } = useTranscript(task.id, live);
  if (error) return <Failure error={error} retry={fill} />;
  if (transcript.total === undefined) return <Loading />;
  if (transcript.total === 0) return <Empty icon={Terminal} title={live ? t("Waiting for output") : t("No output")} />;
  return <Entries transcript={transcript} count={transcript.total} live={live} fill={fill} />;
}

interface EntriesProps {
  transcript: Transcript;
  count: number;
  live: boolean;
  fill: () => void;
}

/** Opens at the end, and stays there as output comes unless the person scrolls away. */
function Entries({ transcript, count, live, fill }: EntriesProps) {
  const scroller = useRef<HTMLDivElement>(null);
  // Rows come and go with scrolling; which of them are unfolded must outlast that.
  const [unfolded] = useState(() => new Set<number>());
  // Unfolding a row must not push it off the screen to keep the end in view.
  const [anchored, setAnchored] = useState(true);
  const list = useVirtualizer({
    count,
    getScrollElement: () => scroller.current,
    estimateSize: () => LINE_PX,
    initialOffset: () => count * LINE_PX,
    overscan: 12,
    paddingStart: 10,
    paddingEnd: 14,
    anchorTo: anchored ? "end" : "start",
    followOnAppend: true,
    scrollEndThreshold: 2 * LINE_PX,
    useFlushSync: false,
  });
  const rows = list.getVirtualItems();
  const first = (rows[0]?.index ?? count - 1) + 1;
  const last = (rows.at(-1)?.index ?? count - 1) + 1;

  function toEnd() {
    setAnchored(true);
    list.scrollToEnd();
  }

  useLayoutEffect(() => list.scrollToEnd(), [list]);
  useEffect(() => {
    transcript.look(first, last);
    fill();
  }, [transcript, first, last, fill]);

  return (
    <>
      <div
        ref={scroller}
        role="log"
        aria-live="off"
        aria-label={t("Output")}
        // biome-ignore lint/a11y/noNoninteractiveTabindex: a region that scrolls must be reachable by keyboard
        tabIndex={0}
        className="h-full overflow-auto"
        onClickCapture={({ target }) => target instanceof Element && target.closest("summary") && setAnchored(false)}
        onScroll={({ currentTarget: log }) =>
          log.scrollHeight - log.scrollTop - log.clientHeight < LINE_PX && setAnchored(true)
        }
      >
        <div className="relative" style={{ height: list.getTotalSize() }}>
          {rows.map(({ index, start, size }) => {
            const entry = transcript.get(index + 1);
            return (
              <div
                key={index}
                ref={list.measureElement}
                data-index={index}
                className="absolute inset-x-4"
                style={{ transform: `translateY(${start}px)` }}
              >
                {entry ? <EntryRow entry={entry} unfolded={unfolded} /> : <div style={{ height: size }} />}
              </div>
            );
          })}
        </div>
      </div>
      {(last < count || (live && !anchored)) && (
        <Button icon={ArrowDown} className="absolute right-5 bottom-4 shadow-pop" onClick={toEnd}>
          {t("Latest")}
        </Button>
      )}
    </>
  );
}
