import type { QueryKey } from "@tanstack/react-query";
import { applyEvents } from "../model/events";
import { tokens } from "../model/format";
import { createStore } from "../model/store";
import { api, queryClient, unwrap } from "./client";
import { goalQuery, readsUnderWay } from "./queries";
import type { Event, Info } from "./schema";
import { follow } from "./socket";

/** A burst of events is drawn once. */
const BATCH_MS = 30;
/** The least rest between two reads of one thing. A slow read earns a longer one. */
const REST_MS = 200;

export const connected = createStore(true);

const dirty = new Map<string, boolean>();

/** Reads what is on screen again, one read at a time however often it is asked. */
export async function refresh(...queryKey: QueryKey) {
  const id = JSON.stringify(queryKey);
  const underWay = dirty.has(id);
  dirty.set(id, true);
  if (underWay) return;
  while (dirty.get(id)) {
    // A read that has already begun may predate the change: let it end, then read once more.
    dirty.set(id, queryClient.isFetching({ queryKey }) > 0);
    const start = performance.now();
    await queryClient.invalidateQueries({ queryKey }, { cancelRefetch: false });
    await new Promise((resolve) => setTimeout(resolve, REST_MS + 2 * (performance.now() - start)));
  }
  dirty.delete(id);
}

/** The queries that hold something which the event changed but does not carry. */
function outdatedBy(event: Event): QueryKey[] {
  if (event.type === "changed") return [[event.resource === "notices" ? "inbox" : event.resource]];
  const history = ["history", event.goal];
  const goal = ["goal", event.goal];
  switch (event.type) {
    case "goal":
      return [history, goal, ["goals"], ["inbox"], ["tasks", event.goal]];
    case "plan":
      return [history, goal, ["goals"]];
    case "subtask": {
      const keys = [history, ["goals"], ["daemons"], ["tasks", event.goal]];
      // Work that called a model has added to the goal's cost.
      return tokens(event.state.usage) > 0 ? [...keys, goal] : keys;
    }
    case "task":
      return [history, goal, ["daemons"], ["tasks", event.goal]];
    case "need":
      return [history, ["goals"], ["inbox"]];
    default:
      return [history];
  }
}

function apply(events: Event[]) {
  for (const id of new Set(events.map((event) => event.goal))) {
    if (id) queryClient.setQueryData(goalQuery(id).queryKey, (goal) => goal && applyEvents(goal, events));
  }
  const keys = new Map(events.flatMap(outdatedBy).map((key) => [String(key), key]));
  for (const key of keys.values()) void refresh(...key);
}

/** Keeps every query current from where `start` was read, until the returned function is called. */
export function followEvents(start: Info, onEvent: (event: Event) => void) {
  const batch: Event[] = [];
  let seen = start.seq;

  async function onConnection(now: boolean) {
    const returned = now && !connected.get();
    connected.set(now);
    if (now && !returned) return;
    // Reads that failed during the gap are made again.
    if (returned) void queryClient.invalidateQueries({ predicate: (query) => !!query.state.error });
    // A WebSocket does not say why it was refused; a request does, and a 401 signs the page out.
    const before = seen;
    const info = await unwrap(api.GET("/api/v1/info")).catch(() => undefined);
    // A server that was upgraded, or restored from a backup, no longer matches this page.
    if (info && (info.version !== start.version || info.seq < before)) location.reload();
  }

  return follow<Event>({
    path: "/events",
    after: start.seq,
    position: (event) => event.seq,
    onConnection,
    onItem(event) {
      seen = event.seq;
      for (const read of readsUnderWay) read.push(event);
      if (batch.push(event) === 1) setTimeout(() => apply(batch.splice(0)), BATCH_MS);
      onEvent(event);
    },
  });
}
