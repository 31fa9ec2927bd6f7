import type { Subtask } from "../api/schema";

export interface Branch {
  subtask: Subtask;
  depth: number;
}

export function dependentsOf(subtasks: Subtask[]) {
  const dependents = new Map(subtasks.map(({ key }): [string, Subtask[]] => [key, []]));
  for (const subtask of subtasks) {
    for (const key of subtask.depends_on) dependents.get(key)?.push(subtask);
  }
  return dependents;
}

/**
 * Lays the graph out as a tree. A subtask with one dependency hangs under it; one that joins several starts again at
 * the top level. Every subtask comes after all that it depends on.
 */
export function toTree(subtasks: Subtask[]): Branch[] {
  const dependents = dependentsOf(subtasks);
  const unplaced = new Map(subtasks.map(({ key, depends_on }) => [key, depends_on.length]));
  const tops = subtasks.filter(({ depends_on }) => depends_on.length === 0);
  const rows: Branch[] = [];
  // Joins are appended to `tops` as it is walked. A stack stands in for recursion: a chain can be 20,000 long.
  for (const top of tops) {
    const stack: Branch[] = [{ subtask: top, depth: 0 }];
    for (let row = stack.pop(); row; row = stack.pop()) {
      rows.push(row);
      const children: Branch[] = [];
      for (const next of dependents.get(row.subtask.key) ?? []) {
        const left = (unplaced.get(next.key) ?? 0) - 1;
        unplaced.set(next.key, left);
        if (next.depends_on.length === 1) children.push({ subtask: next, depth: row.depth + 1 });
        else if (left === 0) tops.push(next);
      }
      stack.push(...children.reverse());
    }
  }
  return rows;
}

/** The chain that set the run's length: from the subtask that ended last, back through each one's latest dependency. */
export function criticalPath(subtasks: Subtask[]): Set<string> {
  const end = (subtask: Subtask) => subtask.finished_at ?? Number.MAX_SAFE_INTEGER;
  const started = new Map(subtasks.filter((subtask) => subtask.started_at).map((subtask) => [subtask.key, subtask]));
  const latest = (keys: string[]) =>
    keys
      .flatMap((key) => started.get(key) ?? [])
      .reduce<Subtask | undefined>((best, next) => (best && end(best) > end(next) ? best : next), undefined);
  const path = new Set<string>();
  for (let step = latest([...started.keys()]); step; step = latest(step.depends_on)) path.add(step.key);
  return path;
}
