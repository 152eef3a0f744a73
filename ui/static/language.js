// The page's text in the user's language. docs/languages.md says how to mark it.

/** What ui/language/ writes into a page that is not in English. `plurals` numbers each category's form. */
const { tag = "en", forms = {}, plurals = {} } = window.peekchatLanguage ?? {};

/** The BCP 47 tag of the language in force. */
export const language = tag;

const translations = new Map(Object.entries(forms));
const pluralRules = new Intl.PluralRules(language);

/** Puts values in place of their {names}. Any other brace stays, and so does one inside a value. */
const fill = (text, values) => text.replace(/\{(\w+)\}/g, (whole, name) => values[name] ?? whole);

/** Writes a number as the language does: 12,000.5 or 12.000,5. */
export function formatNumber(value, decimals = 0) {
  return value.toLocaleString(language, { minimumFractionDigits: decimals, maximumFractionDigits: decimals });
}

/** Translates a text, which must be written out in the call. The result is plain text, not HTML. */
export function t(english, values = {}) {
  return fill(translations.get(english)?.[0] ?? english, values);
}

/** Translates a text that depends on a number, which is its {count}. */
export function tn(one, many, count, values = {}) {
  const english = count === 1 ? one : many;
  const translated = translations.get(one)?.at(plurals[pluralRules.select(count)] ?? -1);
  return fill(translated ?? english, { count: count.toLocaleString(language), ...values });
}
