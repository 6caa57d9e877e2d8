export interface Settings {
  name: string;
  tag: string;
  url: string;
  seed: string;
  journal: string;
  skew: number;
}

/** From the driver to a server. */
export type Command =
  /** Enqueue `bulk` jobs of that task, and a few of each other task that is not `full`. */
  | { do: 'produce'; bulk: number; full: string[] }
  | { do: 'rest' }
  | { do: 'skew'; ms: number }
  | { do: 'block'; ms: number }
  /** SIGSTOP itself in the next handler that is about to call `job.transaction`. */
  | { do: 'freeze' };

/** From a server to the driver. */
export type News = { is: 'started' | 'rested' | 'frozen' | 'unblocked' } | { is: 'accepted'; count: number };
