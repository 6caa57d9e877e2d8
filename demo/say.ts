/** Prints one line of the demo's story. */
export function say(who: string, what: string): void {
  console.log(`${timeOf(new Date())}  ${who.padEnd(8)}  ${what}`);
}

export const timeOf = (date: Date) => date.toISOString().slice(11, 19);
