import { navigate } from "wouter/use-browser-location";
import { queryClient } from "../api/client";
import { inboxQuery } from "../api/queries";
import type { Event } from "../api/schema";
import { goalLink } from "../goal/selection";
import { word } from "../i18n";
import { isFinished } from "../model/events";
import { notifications } from "../model/preferences";

const told = new Set<string>();

/** The tag makes several open pages ring once between them. */
function ring(tag: string, title: string, body: string, href: string) {
  if (told.has(tag)) return;
  told.add(tag);
  const notification = new Notification(title, { tag, body });
  notification.onclick = () => {
    window.focus();
    navigate(href);
    notification.close();
  };
}

async function ringForNotices(since: number) {
  const { notices } = await queryClient.fetchQuery({ ...inboxQuery, staleTime: 0 });
  for (const notice of notices.filter(({ created_at }) => created_at >= since)) {
    ring(notice.id, notice.title, notice.from, "/");
  }
}

/** Tells a person who is looking elsewhere that they are needed, that a goal has ended, or that mail has come. */
export function notify(event: Event) {
  if (notifications.get() !== "on" || document.hasFocus() || globalThis.Notification?.permission !== "granted") return;
  if (event.type === "need" && !event.need.closed_at) {
    const { id, goal, kind, message, overdue } = event.need;
    ring(`${id} ${overdue}`, word(kind), message, goalLink(goal));
  } else if (event.type === "goal" && isFinished(event.head.status)) {
    const { id, status, title, finished_at } = event.head;
    // Later changes to a finished goal, such as an accept, repeat its head.
    if (finished_at === event.at) ring(`${id} ${finished_at}`, word(status), title, goalLink(id));
  } else if (event.type === "changed" && event.resource === "notices") {
    ringForNotices(event.at).catch(() => undefined);
  }
}
