import { useEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import type { Stats } from '../../../admin/index.ts';
import type { Wire } from '../../rest/client.ts';
import { number, shortNumber } from '../../state/format.ts';
import { theme, zone } from '../../state/preferences.ts';
import { exactSpan, moment, wallClock } from '../../state/times.ts';

type ChartProps = Pick<Wire<Stats>, 'series' | 'totals'>;

// From the top of a bar down. Failures lie on the axis, where they are easiest to compare.
const LAYERS = [
  { outcome: 'done', label: 'Done', tone: 'good' },
  { outcome: 'retried', label: 'Retried', tone: 'warn' },
  { outcome: 'reaped', label: 'Crashed', tone: 'queued' },
  { outcome: 'failed', label: 'Failed', tone: 'bad' },
] as const;

const HEIGHT = 192;
const WHOLE_STEPS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8].flatMap((power) => [power, 2 * power, 5 * power]);

/** Each layer is drawn over the one before, as high as it and those beneath it are together. */
const stack = ({ points }: ChartProps['series']): uPlot.AlignedData => [
  points.map(({ at }) => Date.parse(at) / 1000),
  ...LAYERS.map((_, layer) =>
    points.map((point) => LAYERS.slice(layer).reduce((sum, { outcome }) => sum + point[outcome], 0) || null),
  ),
];

function createPlot(figure: HTMLElement, target: HTMLElement, onPoint: (index: number | null) => void): uPlot {
  // A canvas knows no style sheet, so it takes its colours from the elements around it.
  const { color, fontFamily, borderTopColor } = getComputedStyle(target);
  const swatches = [...figure.querySelectorAll('.swatch')].map((swatch) => getComputedStyle(swatch).backgroundColor);
  const axis = { stroke: color, font: `11px ${fontFamily}`, ticks: { show: false } };
  const bars = uPlot.paths.bars!({ size: [0.78, 40], align: 1 });
  return new uPlot(
    {
      width: target.clientWidth,
      height: HEIGHT,
      padding: [8, 26, 0, 0],
      legend: { show: false },
      cursor: { y: false, points: { show: false }, drag: { x: false, setScale: false } },
      tzDate: (seconds) => uPlot.tzDate(new Date(seconds * 1000), zone.peek()),
      scales: {
        x: { range: ({ data: [[first = 0, second = 0] = []] }, _min, max) => [first, max + second - first] },
        y: { range: (_plot, _min, max) => [0, Math.max(4, (max ?? 0) * 1.05)] },
      },
      axes: [
        {
          ...axis,
          size: 26,
          space: 90,
          grid: { show: false },
          incrs: [10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 10_800, 21_600, 43_200],
          values: (_plot, splits, _axis, _space, step) =>
            splits.map((at) => wallClock(at * 1000)[1].slice(0, step < 60 ? 8 : 5)),
        },
        {
          ...axis,
          size: 46,
          incrs: WHOLE_STEPS,
          grid: { stroke: borderTopColor, width: 1 },
          values: (_plot, splits) => splits.map(shortNumber),
        },
      ],
      series: [{}, ...swatches.map((fill) => ({ fill, width: 0, paths: bars, points: { show: false } }))],
      hooks: { setCursor: [({ cursor }) => onPoint(cursor.idx ?? null)] },
    },
    [[], ...LAYERS.map(() => [])],
    target,
  );
}

export function Chart({ series, totals }: ChartProps) {
  const figure = useRef<HTMLElement>(null);
  const target = useRef<HTMLDivElement>(null);
  const [plot, setPlot] = useState<uPlot | null>(null);
  const [index, setIndex] = useState<number | null>(null);

  useEffect(() => {
    const element = target.current!;
    const made = createPlot(figure.current!, element, setIndex);
    const observer = new ResizeObserver(() => made.setSize({ width: element.clientWidth, height: HEIGHT }));
    observer.observe(element);
    setPlot(made);
    return () => {
      observer.disconnect();
      made.destroy();
    };
  }, [theme.value, zone.value]);
  useEffect(() => plot?.setData(stack(series)), [plot, series]);

  const point = index === null ? undefined : series.points[index];
  return (
    <figure class="chart" ref={figure}>
      <figcaption>
        {LAYERS.map(({ outcome, label, tone }) => (
          <span key={outcome}>
            <i class={`swatch ${tone}`} />
            {label} <b>{number((point ?? totals)[outcome])}</b>
          </span>
        ))}
        <small>
          {point
            ? `${exactSpan(series.step)} from ${moment(point.at)}`
            : `per ${exactSpan(series.step)}, ${zone.value}`}
        </small>
      </figcaption>
      <div class="plot" ref={target} role="img" aria-label="Outcomes over time" />
    </figure>
  );
}
