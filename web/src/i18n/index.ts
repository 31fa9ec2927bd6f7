import i18next from "i18next";
import type * as Api from "../api/schema";
import { chosenLanguage } from "../model/preferences";
import zh from "./zh";

/** Phrases are written in English where they are used. One that has no Chinese does not compile. */
export type Phrase = keyof typeof zh;

const wanted = chosenLanguage.get() || globalThis.navigator?.language || "en";
export const language = wanted.startsWith("zh") ? "zh-CN" : "en";

void i18next.init({
  initAsync: false,
  lng: language,
  fallbackLng: false,
  keySeparator: false,
  nsSeparator: false,
  // React escapes what it draws.
  interpolation: { escapeValue: false },
  resources: { "zh-CN": { translation: zh } },
});

export const t = (phrase: Phrase, values?: Record<string, string | number>): string =>
  i18next.t(phrase, { replace: values });

export type Word =
  | Api.GoalStatus
  | Api.SubtaskStatus
  | Api.TaskStatus
  | Api.TaskKind
  | Api.NeedKind
  | Api.CheckOutcome
  | Api.CheckSource
  | Api.Verification
  | Api.Disposition;

type Spaced<W extends string> = W extends `${infer Head}_${infer Tail}` ? `${Head} ${Spaced<Tail>}` : W;

/** A word of the API, such as `awaiting_approval`, for people. */
export const word = (value: Word) =>
  t((value.charAt(0).toUpperCase() + value.slice(1).replaceAll("_", " ")) as Capitalize<Spaced<Word>>);

/** Phrases are looked up as they are drawn, and some as modules load, so a new language takes a new page. */
export function setLanguage(next: string) {
  chosenLanguage.set(next);
  location.reload();
}
