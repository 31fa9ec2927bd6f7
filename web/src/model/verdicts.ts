import type { Check, Subtask, Task } from "../api/schema";
import { dependentsOf } from "./tree";

/** Each verifier's tasks take a request, so a plan with very many shows the nearest. */
const MAX_JUDGES = 12;

/** The keys of the verifiers that judge a subtask: those that reach it without crossing another verifier. */
export function judgesOf(work: Subtask, all: Subtask[]): string[] {
  if (work.kind === "verify") return [];
  const dependents = dependentsOf(all);
  const reached = new Set([work]);
  for (const from of reached) {
    for (const subtask of dependents.get(from.key) ?? []) {
      // Past a verifier, only one that depends on verifiers alone still judges the same work.
      const onlyVerifiers = () =>
        subtask.depends_on.every((key) => all.find((each) => each.key === key)?.kind === "verify");
      if (from.kind !== "verify" || (subtask.kind === "verify" && onlyVerifiers())) reached.add(subtask);
    }
  }
  return [...reached].flatMap(({ kind, key }) => (kind === "verify" ? key : [])).slice(0, MAX_JUDGES);
}

/**
 * The verdicts on one of a subtask's `tasks`: those of `verifications` that began while its output was the current one.
 * A rejection that blames only other work is left out.
 */
export function verdictsOn(task: Task, tasks: Task[], verifications: Task[], work: Subtask, all: Subtask[]): Check[] {
  if (task.status !== "done" || !tasks.includes(task)) return [];
  const from = task.finished_at ?? Number.POSITIVE_INFINITY;
  const until = tasks[tasks.indexOf(task) + 1]?.created_at ?? Number.POSITIVE_INFINITY;
  const isOther = (title?: string | null) => title !== work.title && all.some((each) => each.title === title);
  const blames = ({ findings = [] }: Check) =>
    findings.some((finding) => finding.blocking !== false && !isOther(finding.work));
  return verifications
    .filter(({ created_at }) => created_at >= from && created_at <= until)
    .flatMap(({ checks }) => checks)
    .filter((check) => check.outcome !== "reject" || blames(check));
}
