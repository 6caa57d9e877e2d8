/** Undefined for NULL, and for text that is not JSON: one row that was edited by hand must not break a list. */
export function readStored<Value>(text: string | null | undefined): Value | undefined {
  try {
    return text == null ? undefined : (JSON.parse(text) as Value);
  } catch {
    return undefined;
  }
}
