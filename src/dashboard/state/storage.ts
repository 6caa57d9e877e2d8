type Shelf = 'localStorage' | 'sessionStorage';

/** Null if there is none, or if the browser forbids storage. */
export function recall(shelf: Shelf, key: string): string | null {
  try {
    return window[shelf].getItem(`tickrow:${key}`);
  } catch {
    return null;
  }
}

/** Null forgets it. */
export function remember(shelf: Shelf, key: string, value: string | null): void {
  try {
    if (value === null) window[shelf].removeItem(`tickrow:${key}`);
    else window[shelf].setItem(`tickrow:${key}`, value);
  } catch {
    // It then lasts as long as the page.
  }
}
