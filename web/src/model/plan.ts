import type { SubtaskSpec } from "../api/schema";

/**
 * Replaces a subtask, or removes it when there is no `next`. Its dependents follow a new key, and take on a removed
 * subtask's own dependencies, so the order of the rest stays as it was.
 */
export function replaceSubtask(specs: SubtaskSpec[], old: SubtaskSpec, next?: SubtaskSpec): SubtaskSpec[] {
  const heirs = next ? [next.key] : (old.depends_on ?? []);
  return specs.flatMap((spec) => {
    if (spec === old) return next ?? [];
    if (!spec.depends_on?.includes(old.key)) return spec;
    return { ...spec, depends_on: [...new Set(spec.depends_on.flatMap((key) => (key === old.key ? heirs : key)))] };
  });
}

export const shellWord = (text: string) =>
  /^[\w=./:,@%+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;

/** A command as a shell would take it, so that a list which is edited as a line keeps its words. */
export const commandLine = (run: SubtaskSpec["run"]) =>
  (Array.isArray(run) ? run.map(shellWord).join(" ") : (run ?? "")).trim();
