import type { Event, Goal, GoalStatus, Subtask, SubtaskState, TaskStatus, Usage } from "../api/schema";

export const NO_USAGE: Usage = {
  input_tokens: 0,
  cached_tokens: 0,
  output_tokens: 0,
  cost_incomplete: false,
  cost_estimated: false,
};

const UNSTARTED: Required<SubtaskState> = {
  status: "pending",
  attempts: 0,
  waiting_for: null,
  error: null,
  verdict: null,
  overruled_by: null,
  role: null,
  runtime: null,
  model: null,
  task: null,
  usage: NO_USAGE,
  started_at: null,
  finished_at: null,
};

export const isFinished = (status: GoalStatus) => ["completed", "partial", "failed", "cancelled"].includes(status);

export const isOpen = (status: TaskStatus) => ["held", "queued", "running", "stopping"].includes(status);

const statesAfter = (events: Event[]) =>
  new Map(events.flatMap((event) => (event.type === "subtask" ? [[event.key, event.state] as const] : [])));

/** An event names no role until the subtask has started. */
const withState = (subtask: Subtask, state?: SubtaskState) =>
  state ? { ...subtask, ...state, role: state.role ?? subtask.role } : subtask;

export const isDone = ({ status }: SubtaskState) => status === "completed" || status === "skipped";

/** Brings a goal up to date. Events about other goals, and those that it already reflects, change nothing. */
export function applyEvents(goal: Goal, all: Event[]): Goal {
  const events = all.filter((event) => event.goal === goal.id && event.seq > goal.seq);
  if (events.length === 0) return goal;
  const next = { ...goal };
  for (const event of events) {
    next.seq = event.seq;
    if (event.type === "goal") Object.assign(next, event.head);
    if (event.type === "message") next.discussion = [...next.discussion, event.message];
    if (event.type === "need") {
      const others = next.needs.filter((need) => need.id !== event.need.id);
      next.needs = event.need.closed_at ? others : [...others, event.need];
    }
  }
  const states = statesAfter(events);
  next.subtasks = goal.subtasks.map((subtask) => withState(subtask, states.get(subtask.key)));
  return next;
}

/** The subtasks as they stood when only these events had happened. */
export function replay(subtasks: Subtask[], events: Event[]): Subtask[] {
  const states = statesAfter(events);
  return subtasks.map((subtask) => {
    const state = states.get(subtask.key) ?? UNSTARTED;
    // The clock of work that was running stops at that moment.
    return withState(subtask, state.status === "running" ? { ...state, finished_at: events.at(-1)?.at } : state);
  });
}
