import { type ComponentProps, type KeyboardEvent, type ReactNode, useId } from "react";

/** What a form held when it was submitted. */
export class Values {
  private readonly data: FormData;

  constructor(data: FormData) {
    this.data = data;
  }

  text = (name: string) => String(this.data.get(name) ?? "").trim();
  optional = (name: string) => this.text(name) || undefined;
  flag = (name: string) => this.data.has(name);
  all = (name: string) => this.data.getAll(name).map(String);
  lines = (name: string) =>
    this.text(name)
      .split("\n")
      .map((line) => line.trim())
      .filter(Boolean);
}

function submitOnModEnter(event: KeyboardEvent<HTMLFormElement>) {
  if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
  event.preventDefault();
  // A click, unlike requestSubmit, does nothing while the button is disabled.
  event.currentTarget.querySelector<HTMLButtonElement>("button[type=submit]")?.click();
}

interface FormProps extends Omit<ComponentProps<"form">, "onSubmit"> {
  onSubmit: (values: Values, form: HTMLFormElement) => void;
  /** Whether Ctrl-Enter or Cmd-Enter presses the first submit button. */
  shortcut?: boolean;
}

export function Form({ onSubmit, shortcut = true, ...rest }: FormProps) {
  return (
    <form
      onKeyDown={shortcut ? submitOnModEnter : undefined}
      onSubmit={(event) => {
        event.preventDefault();
        const form = event.currentTarget;
        onSubmit(new Values(new FormData(form, event.nativeEvent.submitter)), form);
      }}
      {...rest}
    />
  );
}

function Labelled({ label, children }: { label: string; children: (id: string) => ReactNode }) {
  const id = useId();
  return (
    <div className="min-w-0 space-y-1">
      <label htmlFor={id} className="block text-xs font-medium text-muted">
        {label}
      </label>
      {children(id)}
    </div>
  );
}

export function Input({ label, ...rest }: ComponentProps<"input"> & { label: string }) {
  return <Labelled label={label}>{(id) => <input id={id} className="field" autoComplete="off" {...rest} />}</Labelled>;
}

export function TextArea({ label, ...rest }: ComponentProps<"textarea"> & { label: string }) {
  return <Labelled label={label}>{(id) => <textarea id={id} className="field" {...rest} />}</Labelled>;
}

interface SelectProps extends ComponentProps<"select"> {
  label: string;
  /** Labels by value. */
  options: Record<string, string>;
}

export function Select({ label, options, ...rest }: SelectProps) {
  return (
    <Labelled label={label}>
      {(id) => (
        <select id={id} className="field" {...rest}>
          {Object.entries(options).map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Labelled>
  );
}

export function Checkbox({ label, ...rest }: ComponentProps<"input"> & { label: ReactNode }) {
  return (
    <label className="flex min-h-6 cursor-pointer items-center gap-2">
      <input type="checkbox" {...rest} />
      {label}
    </label>
  );
}

export function Choices({ label, children }: { label: string; children: ReactNode }) {
  return (
    <fieldset className="min-w-0">
      <legend className="mb-1 text-xs font-medium text-muted">{label}</legend>
      <div className="flex max-h-36 flex-wrap gap-x-4 overflow-auto">{children}</div>
    </fieldset>
  );
}
