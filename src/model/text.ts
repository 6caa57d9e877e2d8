/** At most `longest` characters that any database and terminal can take as text. */
export function cut(text: string, longest: number): string {
  const kept = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return kept.toWellFormed().replaceAll('\0', '\uFFFD');
}

/** A caller's text for an error message: cut short, and with nothing that a terminal would act on. */
export const quote = (text: string): string => JSON.stringify(cut(text, 81).replace(/\p{C}/gu, '\uFFFD'));

/** Such as "1 job" and "12,000 jobs". */
export const counted = (count: number, noun: string) =>
  `${count.toLocaleString('en')} ${noun}${count === 1 ? '' : 's'}`;

/** Such as "a, b and 3 more". `count` is how many there are in all. */
export function listed(names: readonly string[], count = names.length): string {
  const shown = names.slice(0, 3);
  const rest = count > shown.length ? [`${(count - shown.length).toLocaleString('en')} more`] : [];
  return new Intl.ListFormat('en-GB').format([...shown, ...rest]);
}

export const utc = (time: Date) => `${time.toISOString().slice(0, 19).replace('T', ' ')} UTC`;
