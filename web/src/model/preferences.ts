import { createStore } from "./store";

/** A choice that this browser remembers. Where storage is blocked, it lasts as long as the page. */
function preference(name: string, fallback: string) {
  const key = `muster.${name}`;
  const store = createStore(remembered(() => localStorage.getItem(key)) ?? fallback);
  return {
    ...store,
    set(value: string) {
      remembered(() => localStorage.setItem(key, value));
      store.set(value);
    },
  };
}

function remembered<T>(access: () => T) {
  try {
    return access();
  } catch {
    return undefined;
  }
}

export const theme = preference("theme", "system");
export const chosenLanguage = preference("language", "");
export const notifications = preference("notifications", "off");
export const lastProject = preference("project", "");
export const draftComments = preference("comments", "{}");
