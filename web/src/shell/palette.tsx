import { lazy, useEffect } from "react";
import { t } from "../i18n";
import { Dialog } from "../ui/dialog";
import { Boundary } from "../ui/states";
import { paletteOpen } from "./commands";

const Search = lazy(() => import("./search"));

export function Palette() {
  useEffect(() => {
    function toggle(event: KeyboardEvent) {
      if (event.key !== "k" || !(event.ctrlKey || event.metaKey)) return;
      event.preventDefault();
      paletteOpen.set(!paletteOpen.get());
    }
    addEventListener("keydown", toggle);
    return () => removeEventListener("keydown", toggle);
  }, []);
  return (
    paletteOpen.useValue() && (
      <Dialog light label={t("Commands")} onClose={() => paletteOpen.set(false)}>
        <Boundary>
          <Search />
        </Boundary>
      </Dialog>
    )
  );
}
