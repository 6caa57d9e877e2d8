import * as fc from 'fast-check';

// A slow, plain reading of docs/cron.md that shares no code with the calendar. It looks at a real clock face once a
// minute, and its rules are made as sets of values first and written as text second, so it parses nothing.

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

/** A zone, and an instant near which its clocks change. */
export const CHANGES = [
  ['UTC', '2028-02-29T00:00Z'],
  ['Asia/Kathmandu', '1985-12-31T18:30Z'],
  ['Europe/Berlin', '2026-03-29T01:00Z'],
  ['Europe/Berlin', '2026-10-25T01:00Z'],
  ['Europe/Chisinau', '2021-10-31T00:00Z'],
  ['Australia/Lord_Howe', '2024-04-06T15:00Z'],
  ['Australia/Lord_Howe', '2024-10-05T15:30Z'],
  ['Pacific/Apia', '2011-12-30T10:00Z'],
  ['Pacific/Chatham', '2024-04-06T14:00Z'],
  ['Africa/Cairo', '2024-04-25T22:00Z'],
  ['Africa/Cairo', '2024-10-31T21:00Z'],
  ['America/Sao_Paulo', '2018-02-18T02:00Z'],
  ['America/Sao_Paulo', '2018-11-04T03:00Z'],
  ['Antarctica/Troll', '2024-03-31T01:00Z'],
  ['Antarctica/Troll', '2024-10-27T01:00Z'],
  ['Antarctica/Casey', '2010-03-04T15:00Z'],
  ['Africa/Casablanca', '2024-03-10T02:00Z'],
  ['Africa/Casablanca', '2024-04-14T02:00Z'],
  ['America/Havana', '2024-11-03T05:00Z'],
  ['America/Nuuk', '2024-03-31T01:00Z'],
  ['America/St_Johns', '2010-11-07T02:31Z'],
  ['America/St_Johns', '2010-03-14T03:31Z'],
  ['Asia/Tbilisi', '2004-06-26T19:00Z'],
  ['Asia/Gaza', '2023-10-27T23:00Z'],
].map(([timezone, at]) => ({ timezone, at: Date.parse(at) }));

const REACH = 30 * HOUR;
const faces = new Map();

/** Each minute around a change, with what the clock showed, as if that were UTC. */
function minutesAround(change) {
  if (!faces.has(change)) {
    const format = new Intl.DateTimeFormat('sv-SE', {
      timeZone: change.timezone,
      dateStyle: 'short',
      timeStyle: 'short',
    });
    const minutes = [];
    for (let at = change.at - REACH - 4 * HOUR; at <= change.at + REACH; at += MINUTE) {
      minutes.push({ at, wall: Date.parse(`${format.format(at).replace(' ', 'T')}Z`) });
    }
    faces.set(change, minutes);
  }
  return faces.get(change);
}

const upTo = (min, max) => Array.from({ length: max - min + 1 }, (_, index) => min + index);

function field(min, max, favourites = [min]) {
  const all = upTo(min, max);
  const value = fc.oneof(fc.constantFrom(...favourites), fc.integer({ min, max }));
  const step = fc.integer({ min: 1, max: 5 });
  const stepped = (values, by) => values.filter((_, index) => index % by === 0);
  return fc.oneof(
    step.map((by) => ({ text: by > 1 ? `*/${by}` : '*', values: stepped(all, by), star: true })),
    fc.array(value, { minLength: 1, maxLength: 3 }).map((values) => ({ text: values.join(), values, star: false })),
    fc.tuple(value, value, step).map(([from, to, by]) => ({
      text: `${from}-${to}/${by}`,
      values: stepped(from <= to ? upTo(from, to) : [...upTo(from, max), ...upTo(min, to)], by),
      star: false,
    })),
  );
}

const mostlyAny = (min, max) =>
  fc.oneof({ weight: 3, arbitrary: fc.constant({ text: '*', values: upTo(min, max), star: true }) }, field(min, max));

function expression(second) {
  return fc
    .tuple(second, field(0, 59, [0, 1, 30]), field(0, 23, [0, 1, 2, 3, 23]), mostlyAny(1, 31), mostlyAny(0, 6))
    .map(([second, minute, hour, day, weekday]) => ({
      text: `${second.text} ${minute.text} ${hour.text} ${day.text} * ${weekday.text}`.trim(),
      seconds: second.values,
      fixed: !minute.star && !hour.star && new Set(minute.values).size < 60 && new Set(hour.values).size < 24,
      matches(wall) {
        const date = new Date(wall);
        const onDay = day.values.includes(date.getUTCDate());
        const onWeekday = weekday.values.includes(date.getUTCDay());
        return (
          minute.values.includes(date.getUTCMinutes()) &&
          hour.values.includes(date.getUTCHours()) &&
          (day.star || weekday.star ? onDay && onWeekday : onDay || onWeekday)
        );
      },
    }));
}

const isoDate = (wall) => new Date(wall).toISOString().slice(0, 10);

function exception(change) {
  const wholeMinutes = { text: '', values: upTo(0, 59) };
  const dates = fc.tuple(fc.integer({ min: -2, max: 1 }), fc.nat(1), fc.boolean()).map(([first, more, yearly]) => {
    const [from, to] = [first, first + more].map((days) => isoDate(change.at + days * DAY));
    const days = [from, to].map((date) => Date.parse(date) / DAY);
    return {
      text: [from, to].map((date) => date.slice(yearly ? 5 : 0)).join('..'),
      seconds: wholeMinutes.values,
      matches: (wall) => days.includes(Math.floor(wall / DAY)),
    };
  });
  const halfMinutes = { text: '0-29', values: upTo(0, 29) };
  return fc.oneof(dates, expression(fc.constant(wholeMinutes)), expression(fc.constant(halfMinutes)));
}

/** A rule, a range around a change of the clocks, and every period in that range. */
export const examples = fc
  .constantFrom(...CHANGES)
  .chain((change) => {
    const near = fc.oneof(
      fc.integer({ min: -REACH, max: REACH }),
      fc.constantFrom(-REACH, REACH),
      fc.constantFrom(-1, 0, 1, -HOUR, HOUR),
    );
    const instant = near.map((offset) => change.at + offset);
    return fc.record({
      change: fc.constant(change),
      rhythm: fc.oneof(
        { weight: 3, arbitrary: expression(fc.constant({ text: '', values: [0] })) },
        expression(field(0, 59)),
        fc.oneof(fc.integer({ min: 5000, max: 2 * DAY }), fc.constantFrom(7000, MINUTE, HOUR, DAY)),
      ),
      except: fc.array(exception(change), { maxLength: 2 }).filter((list) => list.filter(isFine).length < 2),
      bounds: fc.option(fc.tuple(instant, instant).map(inOrder), { freq: 2, nil: [] }),
      range: fc.oneof(fc.constant([change.at - REACH, change.at + REACH]), fc.tuple(instant, instant).map(inOrder)),
    });
  })
  .map(({ change, rhythm, except, bounds: [startAt, endAt], range: [from, to] }) => ({
    rule: {
      ...(typeof rhythm === 'number' ? { every: rhythm } : { cron: rhythm.text }),
      timezone: change.timezone,
      dialect: 'unix',
      except: except.map((one) => one.text),
      startAt,
      endAt,
    },
    from,
    to,
    periods: () =>
      periodsAround(change, rhythm, except, startAt ?? 0).filter(
        (at) => at >= Math.max(from, startAt ?? 0) && at <= Math.min(to, endAt ?? Infinity),
      ),
  }));

const inOrder = (pair) => pair.toSorted((a, b) => a - b);
// Two of these could pass the limit on separate stretches.
const isFine = (one) => one.text.includes(' ') && one.seconds.length < 60;

function periodsAround(change, rhythm, except, origin) {
  const open = (wall, second) => !except.some((one) => one.seconds.includes(second) && one.matches(wall));
  const periods = new Set();
  let [previous, latest] = [NaN, -Infinity];
  for (const { at, wall } of minutesAround(change)) {
    if (typeof rhythm === 'number') {
      for (let tick = at + ((((origin - at) % rhythm) + rhythm) % rhythm); tick < at + MINUTE; tick += rhythm) {
        if (open(wall, Math.floor((tick - at) / 1000))) periods.add(tick);
      }
      continue;
    }
    const dueIn = (minute) => (rhythm.matches(minute) ? rhythm.seconds.filter((second) => open(minute, second)) : []);
    if (rhythm.fixed && wall - previous - MINUTE <= 3 * HOUR) {
      for (let lost = previous + MINUTE; lost < wall; lost += MINUTE) {
        if (dueIn(lost).length && open(wall, 0)) periods.add(at);
      }
    }
    if (!rhythm.fixed || wall > latest) for (const second of dueIn(wall)) periods.add(at + second * 1000);
    [previous, latest] = [wall, Math.max(latest, wall)];
  }
  return inOrder([...periods]);
}
