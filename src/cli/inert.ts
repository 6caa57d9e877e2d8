const ACTIVE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/**
 * Spells out, as JSON would, each character that a terminal acts on and does not show. So nothing in a name, an error
 * or a log can move the cursor, forge a line, or write to the clipboard.
 */
export const inert = (text: string) =>
  text.replace(ACTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, '0')}`);

/** As `inert`, for text whose line breaks are meant. */
export const inertLines = (text: string) => text.split('\n').map(inert).join('\n');
