import { expect } from 'chai';
import * as fc from 'fast-check';
import { describeLine } from '../../src/cli/crontab/check.ts';
import { readCrontab } from '../../src/cli/crontab/crontab.ts';
import { Transcript } from '../../src/cli/crontab/transcript.ts';

const seed = Number(process.env.SEED ?? 20270102);
const runs = (numRuns: number) => ({ seed, numRuns: numRuns * Number(process.env.RUNS_FACTOR ?? 1) });
const read = (text: string, system = false) => readCrontab(text, { system, timezone: 'Europe/Berlin' });
function linesOf(text: string, system = false) {
  const { lines, errors } = read(text, system);
  expect(errors).to.deep.equal([]);
  return lines;
}
const namesOf = (...lines: string[]) => linesOf(lines.join('\n')).map(({ name }) => name);

describe('reading a crontab', () => {
  for (const [text, command, stdin] of [
    ['echo a # stays', 'echo a # stays'],
    ['date +\\%F', 'date +%F'],
    ['echo a\\\\b \\n', 'echo a\\b \\n'],
    ['mail joe%Joe,%%Where?%', 'mail joe', 'Joe,\n\nWhere?\n'],
    ['cat %5\\% \\x', 'cat', '5% \\x\n'],
    ['cat \\\\%in', 'cat \\', 'in\n'],
    ['cat%', 'cat'],
    ['A=1 run', 'A=1 run'],
  ]) {
    it(`splits ${text} as cron does`, () => {
      const [line] = linesOf(`* * * * * ${text}`);
      expect([line!.command, line!.stdin]).to.deep.equal([command, stdin]);
    });
  }

  for (const [text, env] of [
    ['A = b  c  ', { A: 'b  c' }],
    ['A=" b "', { A: ' b ' }],
    [`A='say "b"'`, { A: 'say "b"' }],
    [`A="'b'"`, { A: "'b'" }],
    ['A=$HOME/x # y=z', { A: '$HOME/x # y=z' }],
    ['"A B"=""', { 'A B': '' }],
    ['MAILTO=', { MAILTO: '' }],
    ['__proto__=x', { ['__proto__']: 'x' }],
  ] as [string, object][]) {
    it(`reads the variable ${text}`, () => expect(linesOf(`${text}\n@daily x`)[0]!.env).to.deep.equal(env));
  }

  it('applies variables and CRON_TZ to the lines below them', () => {
    const lines = linesOf('@daily a\nX=1\nCRON_TZ=asia/tokyo\n@daily b\nX=2\nCRON_TZ=""\nTZ=UTC\n@daily c');
    expect(lines.map(({ env, timezone }) => [env.X, timezone])).to.deep.equal([
      [undefined, 'Europe/Berlin'],
      ['1', 'Asia/Tokyo'],
      ['2', 'Europe/Berlin'],
    ]);
  });

  it('reads a user column', () => {
    const lines = linesOf('17 *\t* * *\troot\tcd / && run-parts x\n@reboot www-data warm', true);
    expect(lines.map(({ cron, user, command }) => [cron, user, command])).to.deep.equal([
      ['17 * * * *', 'root', 'cd / && run-parts x'],
      ['@reboot', 'www-data', 'warm'],
    ]);
  });

  it('reads options from the comments above a line', () => {
    const [first, second] = linesOf(`
      # tickrow: name="nightly backup", timeout=2h maxAttempts=3
      # Not at Christmas.
      # tickrow: except=12-25 except='* * * * SUN' runOn.hosts=db1,db2 timezone=UTC
      @daily backup
      # tickrow: name=off
      #0 3 * * * disabled
      @daily other`);
    expect(first).to.deep.include({
      name: 'nightly backup',
      timezone: 'UTC',
      options: { timeout: '2h', maxAttempts: 3, except: ['12-25', '* * * * SUN'], runOn: { hosts: 'db1,db2' } },
    });
    expect(second!.name).to.match(/^other-/);
  });

  for (const [text, cron, warning] of [
    ['*/90 0-5/30 * * * x', '*/60 0 * * *', /matches only 0/],
    ['0 0 31 2 * x', undefined, /never runs/],
    ['TZ=Asia/Tokyo', undefined, /CRON_TZ/],
    ['MAILTO=-oQ/tmp', undefined, /no mail/],
    ['@daily root backup', '@daily', /--system/],
    ['@daily tar cf $(date +%F).tar', '@daily', /% ends the command/],
  ] as [string, string, RegExp][]) {
    it(`accepts ${text} as cron does, with a warning`, () => {
      expect(linesOf(text)[0]?.cron).to.equal(cron);
      expect(read(text).warnings[0]!.message).to.match(warning);
    });
  }

  for (const [text, cause, system] of [
    ['61 * * * * x', /minute: /],
    ['* * * * backup now', /day of week: /],
    ['* * * *', /five time fields/],
    ['* * * * *', /expected a command/],
    ['* * * * * * x', /five time fields/],
    ['@dayly x', /@daily/],
    ['H 4 * * * x', /spread/],
    ['0 22-2 * * * x', /Write 22-23,0-2/],
    ['0 0 * * sat-sun x', /Write 6-7/],
    ['@daily root', /a user and a command/, true],
    ['@daily /bin/x y', /a user comes before/, true],
    ['export A=1', /without export/],
    ['A="b" # c', /quote/],
    ['CRON_TZ=GMT+8', /Etc\/GMT-8/],
    ['@daily caf\uFFFD', /UTF-8/],
    ['#\0 \0', /UTF-8/],
    [`@daily ${'x'.repeat(40_000)}`, /32,000/],
    ['# tickrow: name=a\n\n@daily x', /right above/],
    ['# tickrow: timout=1h\n@daily x', /unknown option "timout"/],
    ['# tickrow: timeout=90\n@daily x', /add a unit/],
    ['# tickrow: timeout=2 hours\n@daily x', /timeout|hours/],
    ['# tickrow: name=a name=b\n@daily x', /twice/],
  ] as [string, RegExp, boolean?][]) {
    it(`refuses ${JSON.stringify(text.slice(0, 40))}, with its number`, () => {
      const { errors } = read(`# fine\r\n\r\n${text}\r\n`, system);
      expect(errors.map(({ line }) => line)).to.deep.equal([3]);
      expect(errors[0]!.message).to.match(cause);
    });
  }

  it('reports every bad line, also those that only the scheduler refuses', () => {
    const text = '# tickrow: name=a\n@daily x\n# tickrow: name=a\n@daily y\n# tickrow: timeout=soon\n@daily z\nbad';
    expect(read(text).errors.map(({ line }) => line)).to.have.members([4, 6, 7]);
  });

  it('makes the same names in every release, and keeps passwords out', () => {
    expect(
      namesOf(
        '* * * * * cd /srv/app && php artisan schedule:run >> /dev/null 2>&1',
        '@daily PGPASSWORD=secret /usr/bin/dump -psecret --password secret shop | gzip',
        '@daily curl -fsS https://me:secret@example.com/secret',
      ),
    ).to.deep.equal(['php-artisan-schedule:run-87dfc9e786', 'dump-shop-89bf069652', 'curl-5df1c25a2e']);
  });

  it('keeps a name when the time, the variables or the spacing change', () => {
    expect(namesOf('A=1', '@hourly run  it ')).to.deep.equal(namesOf('0 9 * * * run\tit'));
  });

  it('gives each line a name of its own, in any order', async () => {
    const block = fc
      .tuple(fc.constantFrom(1, 2), fc.constantFrom('@daily', '0 9 * * *'), fc.constantFrom('a', 'a -x', 'a%in'))
      .map(([value, time, command]) => `X=${value}\n${time} ${command}`);
    const orders = fc
      .array(block, { maxLength: 12 })
      .chain((all) => fc.tuple(fc.constant(all), fc.shuffledSubarray(all, { minLength: all.length })));
    const meanings = (blocks: string[]) => new Map(namesOf(...blocks).map((name, index) => [name, blocks[index]]));
    await fc.assert(
      fc.property(orders, ([blocks, shuffled]) => {
        expect(meanings(blocks).size).to.equal(blocks.length);
        expect(meanings(shuffled)).to.deep.equal(meanings(blocks));
      }),
      runs(40),
    );
  });

  it('reads any text, or refuses lines of it briefly, whatever its line endings', async () => {
    const pieces = [...'*/-,#@%\\="\' \t\0\u001b?', '5', '99', 'sun', 'name=', 'keep.done=', 'constructor=', 'é'];
    const junk = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));
    const starts = [
      '* * * * * x',
      '0 9 * * ',
      '@daily ',
      '@reboot u ',
      '@every ',
      'A=',
      'CRON_TZ=',
      '# tickrow: ',
      '#',
      '',
    ];
    const line = fc.oneof(
      { weight: 8, arbitrary: fc.tuple(fc.constantFrom(...starts), junk).map((parts) => parts.join('')) },
      fc.array(fc.oneof(fc.constant('*'), junk), { minLength: 5, maxLength: 7 }).map((fields) => fields.join(' ')),
      fc.string({ unit: 'binary' }).filter((text) => !/[\r\n]/.test(text)),
    );
    const seen = { lines: 0, errors: 0 };
    await fc.assert(
      fc.property(fc.array(line, { maxLength: 8 }), fc.boolean(), (text, system) => {
        const crontab = read(`${text.join('\n')}\n`, system);
        expect(read(text.map((one) => `\t ${one}`).join('\r\n'), system)).to.deep.equal(crontab);
        const remarks = [...crontab.errors, ...crontab.warnings];
        for (const { message } of remarks) expect(message).to.match(/^\P{C}{10,600}$/u);
        for (const { command } of crontab.lines) expect(command).to.match(/^[^\0\r\n]+$/);
        // No line is dropped in silence.
        const accounted = [...crontab.lines, ...remarks].map(({ line }) => line);
        text.forEach((one, index) => /^\s*($|#)|=/.test(one) || expect(accounted).to.include(index + 1));
        seen.lines += crontab.lines.length;
        seen.errors += crontab.errors.length;
      }),
      runs(300),
    );
    expect(Math.min(seen.lines, seen.errors)).to.be.above(50);
  });

  it('accepts only times and options from which the next runs can be listed', async () => {
    const mostly = (usual: string, ...others: string[]) =>
      fc.oneof({ weight: 4, arbitrary: fc.constant(usual) }, fc.constantFrom(...others));
    const field = mostly(
      '*',
      ...'0 1 7 29 31 60 ? L 1W 1#2 mon feb 1-5 5-1 fri-sun */2 */0 */90 1-5/99 2/3 1,2 1, ~'.split(' '),
    );
    const times = fc.oneof(
      { weight: 5, arbitrary: fc.tuple(field, field, field, field, field).map((fields) => fields.join(' ')) },
      fc.constantFrom('@hourly', '@reboot', '@every 90m', '@every 100y', '@every 5'),
    );
    const settings = Object.entries({
      name: ['a'],
      timezone: ['asia/tokyo', 'EST'],
      except: ['12-25', '01-01..12-31', '"* * * * SUN"'],
      startAt: ['2030-01-01T00:00Z', '9999-12-31T23:59Z'],
      endAt: ['1970-01-01T00:00Z'],
      spread: ['30s', '100y'],
      timeout: ['"2 hours"', '0'],
      overlap: ['ALLOW'],
      maxAttempts: ['3'],
      onCrash: ['fail'],
      keep: ['1d'],
      'keep.done': ['forever'],
      'runOn.hosts': ['a,b'],
      'runOn.except': ['a'],
      'runOn.failoverAfter': ['1m'],
    }).map(([key, values]) =>
      fc
        .oneof({ weight: 5, arbitrary: fc.constantFrom(...values) }, fc.constantFrom('', '""', '-1', '5', '"', '='))
        .map((value) => `${key}=${value}`),
    );
    const seen = { lines: 0, errors: 0 };
    await fc.assert(
      fc.property(times, fc.array(fc.oneof(...settings), { maxLength: 2 }), (when, options) => {
        const { lines, errors, warnings } = read(`# tickrow: ${options.join(' ')}\n${when} run`);
        expect(lines.length + errors.length + warnings.length).to.be.above(0);
        for (const { message } of errors) expect(message).to.match(/^\P{C}{10,600}$/u);
        if (errors.length) return void seen.errors++;
        for (const line of lines) expect(describeLine(line)).to.match(/^When +\S/m);
        seen.lines += lines.length;
      }),
      runs(300),
    );
    expect(Math.min(seen.lines, seen.errors)).to.be.above(50);
  });
});

describe('a command’s output', () => {
  function transcribe(chunks: Buffer[]) {
    const lines: string[] = [];
    const transcript = new Transcript((line) => lines.push(line));
    chunks.forEach(transcript.write);
    return { mail: transcript.end().toString(), lines };
  }

  it('is split into the same lines wherever the pipe cuts it', () => {
    const bytes = Buffer.from(`é€\r\n\n${'x'.repeat(4001)}\nlast`);
    for (const size of [1, 2, 7, 2000, 5000]) {
      const count = Math.ceil(bytes.length / size);
      const chunks = Array.from({ length: count }, (_, index) => bytes.subarray(index * size, (index + 1) * size));
      expect(transcribe(chunks).lines).to.deep.equal(['é€', '', 'x'.repeat(2000), 'x'.repeat(2000), 'x', 'last']);
    }
  });

  it('keeps its start and its end within what a job’s log holds', () => {
    const { lines, mail } = transcribe(Array.from({ length: 20_000 }, (_, n) => Buffer.from(`${n}\n`.padStart(100))));
    expect(lines).to.have.length(981);
    expect([0, 780, 980].map((at) => lines[at]!.trim())).to.deep.equal(['0', '[19,020 lines left out]', '19999']);
    expect(mail.slice(1 << 20)).to.equal('\n[951,424 more bytes left out]\n');
  });
});
