import { useQuery } from "@tanstack/react-query";
import { Compass, KeyRound, WifiOff } from "lucide-react";
import { lazy, useEffect, useLayoutEffect, useState } from "react";
import { Link, Route, Switch, useLocation } from "wouter";
import { signedOut } from "../api/client";
import { connected, followEvents } from "../api/live";
import { infoQuery } from "../api/queries";
import type { Info } from "../api/schema";
import GoalPage from "../goal/page";
import { NewGoal } from "../home/new-goal";
import { Home } from "../home/page";
import { t } from "../i18n";
import { theme } from "../model/preferences";
import { Asker } from "../ui/ask";
import { CommandLine } from "../ui/button";
import { useKeys } from "../ui/keys";
import { Page } from "../ui/layout";
import { Boundary, Empty, Loaded } from "../ui/states";
import { Toast } from "../ui/toast";
import { notify } from "./notify";
import { Palette } from "./palette";
import { Sidebar } from "./sidebar";

const Projects = lazy(() => import("../pages/projects"));
const Daemons = lazy(() => import("../pages/daemons"));
const Usage = lazy(() => import("../pages/usage"));
const Settings = lazy(() => import("../pages/settings"));

export function App() {
  const info = useQuery(infoQuery);
  const chosen = theme.useValue();
  useLayoutEffect(() => {
    document.documentElement.dataset.theme = chosen;
  }, [chosen]);
  if (signedOut.useValue()) return <SignIn />;
  // Nothing else is read before the stream's position is known, so no change can fall between the two.
  return <Loaded query={info}>{(data) => <Shell info={data} />}</Loaded>;
}

function SignIn() {
  return (
    <main className="grid h-dvh place-items-center">
      <h1 className="sr-only">Muster</h1>
      <Empty icon={KeyRound} title={t("Log in from your terminal")}>
        <p>{t("This browser is not logged in, or its link was already used. This command opens a fresh link:")}</p>
        <div className="mt-2 w-full">
          <CommandLine text="muster open" />
        </div>
      </Empty>
    </main>
  );
}

function Shell({ info }: { info: Info }) {
  const [path, navigate] = useLocation();
  const [start] = useState(info);
  useEffect(() => followEvents(start, notify), [start]);
  useKeys({ c: () => navigate("/new"), h: () => navigate("/"), "?": () => navigate("/settings") });
  return (
    <div className="flex h-dvh max-md:flex-col-reverse">
      <Sidebar />
      <main className="flex min-h-0 min-w-0 flex-1 flex-col overflow-hidden bg-surface md:my-2 md:mr-2 md:rounded-xl md:border">
        {!connected.useValue() && (
          <p
            role="status"
            className="flex shrink-0 items-center justify-center gap-2 border-b bg-warn/8 px-4 py-1.5 text-warn"
          >
            <WifiOff />
            {t("Reconnecting. What you see may be out of date.")}
          </p>
        )}
        <Boundary key={path}>
          <Switch>
            <Route path="/" component={Home} />
            <Route path="/new" component={NewGoal} />
            <Route path="/goals/:id/:part?">{({ id, part }) => <GoalPage id={id} part={part} />}</Route>
            <Route path="/projects" component={Projects} />
            <Route path="/daemons" component={Daemons} />
            <Route path="/usage" component={Usage} />
            <Route path="/settings" component={Settings} />
            <Route component={NotFound} />
          </Switch>
        </Boundary>
      </main>
      <Palette />
      <Asker />
      <Toast />
    </div>
  );
}

function NotFound() {
  return (
    <Page title={t("Not found")}>
      <Empty icon={Compass} title={t("There is no page at this address")}>
        <Link href="/" className="button">
          {t("Home")}
        </Link>
      </Empty>
    </Page>
  );
}
