import clsx from "clsx";
import { Ellipsis, type LucideIcon } from "lucide-react";
import { DropdownMenu } from "radix-ui";
import { IconButton } from "./button";

/** Something that a person can do, from a button, a menu or the palette. */
export interface Command {
  label: string;
  icon: LucideIcon;
  run: () => void;
  danger?: boolean;
}

export function Menu({ label, commands }: { label: string; commands: Command[] }) {
  if (commands.length === 0) return null;
  return (
    // A modal menu would lock scrolling with an inline style sheet, which the content security policy forbids.
    <DropdownMenu.Root modal={false}>
      <DropdownMenu.Trigger asChild>
        <IconButton label={label} icon={Ellipsis} />
      </DropdownMenu.Trigger>
      <DropdownMenu.Content
        align="end"
        sideOffset={4}
        className="card z-40 min-w-52 bg-raised p-1 shadow-pop outline-none"
      >
        {commands.map(({ label, icon: Icon, run, danger }) => (
          <DropdownMenu.Item key={label} onSelect={run} className={clsx("menu-item", danger && "text-bad")}>
            <Icon className={clsx(!danger && "text-muted")} />
            {label}
          </DropdownMenu.Item>
        ))}
      </DropdownMenu.Content>
    </DropdownMenu.Root>
  );
}
