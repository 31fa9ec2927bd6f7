import { Tabs as Radix } from "radix-ui";
import type { ReactNode } from "react";
import { Boundary } from "./states";

interface Props {
  label: string;
  /** An unknown value shows the first tab. */
  value: string | undefined;
  onChange: (value: string) => void;
  tabs: { id: string; label: string; content: ReactNode }[];
  /** Drawn at the end of the bar. */
  aside?: ReactNode;
}

export function Tabs({ label, value, onChange, tabs, aside }: Props) {
  const current = tabs.find((tab) => tab.id === value) ?? tabs[0];
  return (
    <Radix.Root value={current?.id} onValueChange={onChange} className="flex min-h-0 flex-1 flex-col">
      <div className="flex h-10 shrink-0 items-center justify-between gap-2 border-b px-2">
        <Radix.List aria-label={label} className="flex h-full">
          {tabs.map((tab) => (
            <Radix.Trigger
              key={tab.id}
              value={tab.id}
              className="-mb-px border-b-2 border-transparent px-2 font-medium whitespace-nowrap text-muted hover:text-ink aria-selected:border-accent aria-selected:text-ink sm:px-2.5"
            >
              {tab.label}
            </Radix.Trigger>
          ))}
        </Radix.List>
        {aside}
      </div>
      {tabs.map((tab) => (
        <Radix.Content key={tab.id} value={tab.id} className="relative min-h-0 flex-1 overflow-auto">
          <Boundary>{tab.content}</Boundary>
        </Radix.Content>
      ))}
    </Radix.Root>
  );
}
