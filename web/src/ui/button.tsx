import clsx from "clsx";
import { Check, Copy, type LucideIcon } from "lucide-react";
import { type ComponentProps, useState } from "react";
import { t } from "../i18n";
import { toast } from "./toast";

interface Props extends ComponentProps<"button"> {
  look?: "primary" | "danger" | "quiet";
  icon?: LucideIcon;
}

export function Button({ look, icon: Icon, className, children, ...rest }: Props) {
  return (
    <button type="button" className={clsx("button", look && `button-${look}`, className)} {...rest}>
      {Icon && <Icon />}
      {children}
    </button>
  );
}

export function IconButton({ label, ...rest }: Props & { label: string; icon: LucideIcon }) {
  return <Button look="quiet" aria-label={label} title={label} {...rest} />;
}

export function CopyButton({ text }: { text: string }) {
  const [copied, setCopied] = useState(false);
  async function copy() {
    try {
      await navigator.clipboard.writeText(text);
      setCopied(true);
    } catch {
      toast(t("The browser did not allow copying. Select the text instead."));
    }
  }
  return <IconButton label={t("Copy")} icon={copied ? Check : Copy} onClick={copy} onBlur={() => setCopied(false)} />;
}

/** A line to type in a terminal. */
export function CommandLine({ text }: { text: string }) {
  return (
    <div className="well flex items-center justify-between gap-3 py-0.5 pr-1 text-left text-ink">
      <code className="log">{text}</code>
      <CopyButton text={text} />
    </div>
  );
}
