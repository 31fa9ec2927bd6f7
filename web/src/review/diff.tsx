import { FileDiff as FileDiffIcon } from "lucide-react";
import { type ReactNode, useMemo } from "react";
import {
  type ChangeData,
  computeNewLineNumber,
  Decoration,
  Diff,
  getChangeKey,
  Hunk,
  parseDiff,
} from "react-diff-view";
import "react-diff-view/style/index.css";
import type { Diff as Changes, FileDiff } from "../api/schema";
import { t } from "../i18n";
import { Fold } from "../ui/layout";
import { Empty } from "../ui/states";
import { highlight } from "./highlight";
import "./diff.css";

/** Files are unfolded, in order, until this much of the patch is on the page. */
const UNFOLDED_CHARS = 150_000;
const MAX_HIGHLIGHTED_CHARS = 60_000;

/** Lets a person comment on lines of the new files. */
export interface Commenting {
  start: (path: string, line: number) => void;
  under: (path: string, line: number) => ReactNode;
}

export const fileAnchor = (path: string) => `file-${encodeURIComponent(path)}`;

export function Counts({ added, removed }: { added: number; removed: number }) {
  return (
    <span className="ml-auto shrink-0 space-x-1.5 font-mono text-xs">
      <span className="text-good">+{added}</span>
      <span className="text-bad">−{removed}</span>
    </span>
  );
}

export default function DiffView({ diff, commenting }: { diff: Changes; commenting?: Commenting }) {
  if (diff.files.length === 0) return <Empty icon={FileDiffIcon} title={t("No changes")} />;
  let room = UNFOLDED_CHARS;
  return (
    <div className="space-y-3">
      {diff.files.map((file) => {
        const fits = file.patch.length <= room;
        if (fits) room -= file.patch.length;
        return (
          <div key={file.path} id={fileAnchor(file.path)} className="card scroll-mt-4 overflow-clip">
            <Fold
              open={fits}
              className="sticky top-0 z-10 bg-sunken px-3 py-2"
              summary={
                <>
                  <code className="truncate text-xs font-medium">
                    {file.old_path && `${file.old_path} → `}
                    {file.path}
                  </code>
                  <Counts {...file} />
                </>
              }
            >
              <Patch file={file} commenting={commenting} />
            </Fold>
          </div>
        );
      })}
    </div>
  );
}

function Patch({ file, commenting }: { file: FileDiff; commenting?: Commenting }) {
  const { path, patch } = file;
  const hunks = useMemo(() => (patch.includes("\n@@ ") ? parseDiff(patch).flatMap((part) => part.hunks) : []), [patch]);
  const tokens = useMemo(
    () => (patch.length > MAX_HIGHLIGHTED_CHARS ? null : highlight(path, hunks)),
    [path, patch, hunks],
  );
  const under = (change: ChangeData) => commenting?.under(path, computeNewLineNumber(change));
  const widgets = Object.fromEntries(
    hunks.flatMap((hunk) => hunk.changes).map((change) => [getChangeKey(change), under(change)]),
  );
  const remark = file.truncated
    ? t("The rest of this patch is too large to show.")
    : hunks.length === 0 && t("No lines to show: the file is binary or empty, or only its name or mode changed.");
  return (
    <div className="border-t">
      {hunks.length > 0 && (
        <Diff
          viewType="unified"
          diffType="modify"
          hunks={hunks}
          tokens={tokens}
          widgets={widgets}
          renderGutter={({ change, side, renderDefault }) => {
            const line = computeNewLineNumber(change);
            if (!commenting || side === "old" || line < 1) return renderDefault();
            const label = t("Comment on line {{line}} of {{path}}", { line, path });
            return (
              <button
                type="button"
                aria-label={label}
                title={label}
                className="-mx-[1ch] block w-[6ch] rounded-sm px-[1ch] text-right hover:bg-brand hover:text-white"
                onClick={() => commenting.start(path, line)}
              >
                {line}
              </button>
            );
          }}
        >
          {(all) =>
            all.flatMap((hunk) => [
              <Decoration key={`head ${hunk.content}`}>{hunk.content}</Decoration>,
              <Hunk key={hunk.content} hunk={hunk} />,
            ])
          }
        </Diff>
      )}
      {remark && <p className="px-3 py-2 text-muted">{remark}</p>}
    </div>
  );
}
