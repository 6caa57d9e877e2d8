/** A caller's text for an error message: cut short, and with nothing that a terminal would act on. */
export const quote = (text: string): string =>
  JSON.stringify((text.length > 80 ? `${text.slice(0, 80)}…` : text).replace(/\p{C}/gu, '\uFFFD'));
