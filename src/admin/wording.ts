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
