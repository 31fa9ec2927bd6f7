import { Bot } from "lucide-react";
import type { RuntimeInfo } from "../api/schema";
import { t } from "../i18n";
import { dotted, formatMoment } from "../model/format";
import { CommandLine } from "../ui/button";
import { Callout } from "../ui/states";
import { Badge } from "../ui/status";
import { useNow } from "../ui/time";

export function Runtimes({ runtimes }: { runtimes: RuntimeInfo[] }) {
  const now = useNow(30_000);
  if (runtimes.length === 0) {
    return (
      <Callout tone="warn">
        <p>{t("No agent runtime was found. Install one and log in to it, then start Muster again:")}</p>
        <CommandLine text="npm install -g @anthropic-ai/claude-code" />
        <CommandLine text="npm install -g @openai/codex" />
        <p>
          {t(
            "For a local or hosted model, add a builtin runtime to config.toml. Plans made of commands need no runtime.",
          )}
        </p>
      </Callout>
    );
  }
  return (
    <ul className="rows">
      {runtimes.map((runtime) => {
        const { name, kind, version, auth, subscription, max_concurrent, problems } = runtime;
        const reset = runtime.limited_until && runtime.limited_until > now ? runtime.limited_until : undefined;
        return (
          <li key={name} className="row items-start">
            <Bot className="mt-0.5 text-muted" />
            <div className="min-w-0 flex-1">
              <p className="font-medium">{name}</p>
              <p className="text-xs text-muted wrap-anywhere">
                {dotted(
                  kind !== name && kind,
                  version,
                  auth,
                  subscription && t("subscription"),
                  !!max_concurrent && t("at most {{n}} at once", { n: max_concurrent }),
                  reset ? t("quota returns {{time}}", { time: formatMoment(reset) }) : t("no quota limit reported"),
                )}
              </p>
              {problems.map((problem) => (
                <p key={problem} className="mt-1 text-xs text-warn wrap-anywhere">
                  {problem}
                </p>
              ))}
            </div>
            {runtime.logged_in === false ? (
              <Badge tone="bad">{t("Not logged in")}</Badge>
            ) : reset ? (
              <Badge tone="warn">{t("Out of quota")}</Badge>
            ) : (
              <Badge tone="good">{t("Available")}</Badge>
            )}
          </li>
        );
      })}
    </ul>
  );
}
