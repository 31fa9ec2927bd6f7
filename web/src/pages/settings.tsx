import { useQuery } from "@tanstack/react-query";
import { infoQuery } from "../api/queries";
import { language, setLanguage, t } from "../i18n";
import { dotted } from "../model/format";
import { notifications, theme } from "../model/preferences";
import { MODIFIER } from "../shell/sidebar";
import { Checkbox, Select } from "../ui/form";
import { Page, Section } from "../ui/layout";
import { toast } from "../ui/toast";

const SHORTCUTS = [
  [`${MODIFIER} K`, t("Commands")],
  ["C", t("New goal")],
  ["H", t("Home")],
  ["/", t("Search goals")],
  ["J K", t("Next or previous goal or subtask")],
  ["1 2 3", t("Tree, graph or timeline")],
  ["Esc", t("Close")],
  [`${MODIFIER} Enter`, t("Submit a form")],
  ["?", t("Settings")],
] as const;

async function setNotifications(on: boolean) {
  const allowed = on && (await globalThis.Notification?.requestPermission()) === "granted";
  if (on && !allowed) toast(t("The browser does not allow notifications for this site."));
  notifications.set(allowed ? "on" : "off");
}

export default function Settings() {
  const info = useQuery(infoQuery).data;
  return (
    <Page title={t("Settings")}>
      <div className="mx-auto max-w-2xl space-y-7">
        <Section title={t("This browser")}>
          <div className="card space-y-3 p-4">
            <div className="grid grid-cols-2 gap-3">
              <Select
                label={t("Theme")}
                options={{ system: t("As the system"), light: t("Light theme"), dark: t("Dark theme") }}
                value={theme.useValue()}
                onChange={(event) => theme.set(event.target.value)}
              />
              <Select
                label={t("Language")}
                options={{ en: "English", "zh-CN": "简体中文" }}
                value={language}
                onChange={(event) => setLanguage(event.target.value)}
              />
            </div>
            <Checkbox
              label={t("Notify me when I am needed, a goal ends or mail comes")}
              checked={notifications.useValue() === "on"}
              onChange={(event) => setNotifications(event.target.checked)}
            />
          </div>
        </Section>
        <Section title={t("Keyboard")}>
          <dl className="rows">
            {SHORTCUTS.map(([keys, meaning]) => (
              <div key={keys} className="row justify-between py-2">
                <dt>{meaning}</dt>
                <dd className="flex gap-1">
                  {keys.split(" ").map((key) => (
                    <kbd key={key}>{key}</kbd>
                  ))}
                </dd>
              </div>
            ))}
          </dl>
        </Section>
        {info && <p className="text-xs text-muted">{dotted(`Muster ${info.version}`, info.name, info.access)}</p>}
      </div>
    </Page>
  );
}
