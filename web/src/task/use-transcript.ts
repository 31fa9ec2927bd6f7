import { useCallback, useEffect, useReducer, useRef, useState } from "react";
import { api, unwrap } from "../api/client";
import { connected } from "../api/live";
import type { Entry } from "../api/schema";
import { follow } from "../api/socket";
import { Transcript } from "../model/transcript";

/** Streamed entries are drawn at most this often. */
const DRAW_MS = 30;

/** A task's transcript: read in pages around what is on screen, and followed while the task is `live`. */
export function useTranscript(id: string, live: boolean) {
  const [transcript] = useState(
    () =>
      new Transcript((after, limit) =>
        unwrap(api.GET("/api/v1/tasks/{id}/transcript", { params: { path: { id }, query: { after, limit } } })),
      ),
  );
  const [, redraw] = useReducer((count) => count + 1, 0);
  const [error, setError] = useState<Error>();
  const filling = useRef(false);
  const online = connected.useValue();
  const opened = transcript.total !== undefined;

  const fill = useCallback(async () => {
    if (filling.current) return;
    filling.current = true;
    try {
      while (await transcript.fill()) redraw();
      setError(undefined);
      redraw();
    } catch (failure) {
      setError(failure as Error);
    } finally {
      filling.current = false;
    }
  }, [transcript]);

  useEffect(() => {
    if (online) void fill();
  }, [online, fill]);

  useEffect(() => {
    if (!opened) return;
    if (!live) {
      // The task's end can be known before its last entries have come down the stream.
      if (online) transcript.catchUp().then(redraw, setError);
      return;
    }
    let due = false;
    return follow<Entry>({
      path: `/tasks/${encodeURIComponent(id)}/stream`,
      after: transcript.total ?? 0,
      position: (entry) => entry.n,
      onItem(entry) {
        transcript.add(entry);
        if (due) return;
        due = true;
        setTimeout(() => {
          due = false;
          redraw();
        }, DRAW_MS);
      },
    });
  }, [id, live, opened, online, transcript]);

  return { transcript, error, fill };
}
