import { type ReactNode, useEffect, useRef } from "react";

interface Props {
  label: string;
  onClose: () => void;
  /** A click outside closes it too. Not for a dialog that holds typed text. */
  light?: boolean;
  children: ReactNode;
}

/** The browser's own modal dialog: it traps focus, closes on Escape and needs no inline style. */
export function Dialog({ label, onClose, light, children }: Props) {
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
      closedby={light ? "any" : undefined}
      className="mx-auto mt-[10dvh] max-h-[84dvh] w-xl max-w-[calc(100vw-1.5rem)] rounded-xl border border-edge bg-raised text-ink shadow-pop backdrop:bg-[#0007]"
    >
      {children}
    </dialog>
  );
}
