import clsx from "clsx";
import { type ReactNode, useEffect, useRef } from "react";

interface Props {
  label: string;
  onClose: () => void;
  className?: string;
  children: ReactNode;
}

/** The browser's own modal dialog: it traps focus, closes on Escape and needs no inline style. */
export function Dialog({ label, onClose, className, children }: Props) {
  const dialog = useRef<HTMLDialogElement>(null);
  useEffect(() => {
    const opener = document.activeElement;
    dialog.current?.showModal();
    return () => {
      if (opener instanceof HTMLElement) opener.focus();
    };
  }, []);
  return (
    <dialog
      ref={dialog}
      aria-label={label}
      onClose={onClose}
      className={clsx(
        "mx-auto mt-[10dvh] max-h-[84dvh] w-xl max-w-[calc(100vw-1.5rem)] rounded-xl border border-edge bg-raised text-ink shadow-pop backdrop:bg-[#0007]",
        className,
      )}
    >
      {children}
    </dialog>
  );
}
