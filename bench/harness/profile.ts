import { writeFile } from 'node:fs/promises';
import type { Profiler } from 'node:inspector';

const SHOWN = 25;

/** Saves a CPU profile for Chrome's developer tools, and lists the functions with the most time of their own. */
export async function saveProfile(profile: Profiler.Profile, file: string): Promise<void> {
  await writeFile(file, JSON.stringify(profile));
  const hits = new Map<string, number>();
  for (const { callFrame, hitCount = 0 } of profile.nodes) {
    const path = callFrame.url.replace(/.*\/(node_modules|dist)\//, '');
    const name = `${callFrame.functionName || '(anonymous)'} ${path && `${path}:${callFrame.lineNumber + 1}`}`;
    hits.set(name, (hits.get(name) ?? 0) + hitCount);
  }
  console.error(file);
  for (const [name, count] of [...hits].sort((a, b) => b[1] - a[1]).slice(0, SHOWN)) {
    console.error(`${((count / profile.samples!.length) * 100).toFixed(1).padStart(7)}% ${name}`);
  }
}
