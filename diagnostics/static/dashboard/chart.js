// Draws the overview's chart with uPlot. The x axis counts periods from 0, and a period with no calls is null.
(() => {
  // These are choices. Sizes below are in pixels.
  // The y axis of money reaches 10% past the data.
  const HEADROOM = 1.1;
  // A line through fewer values than this also shows them as points.
  const FEWEST_VALUES_WITHOUT_POINTS = 3;
  // How many periods may lie between two ticks on the x axis.
  const TICK_STEPS = [1, 2, 3, 4, 7, 14, 30, 90, 365, 1000];
  // 10% opacity, as the last two digits of a hex colour.
  const FILL_ALPHA = "1a";
  const FONT = "Inter, system-ui, sans-serif";
  // A release's mark on the axis, and its name above the plot.
  const MARK_SIZE = 4;
  const NAME_SIZE = 11;
  const NAME_GAP = 10;
  const LONGEST_NAME = 18;

  const data = JSON.parse(document.getElementById("chart-data").textContent);
  const { isMoney, labels, ticks, values, releases, hasReleases, endsUnfinished } = data;
  const lastIndex = values.length - 1;
  const container = document.getElementById("chart");
  const tooltip = document.createElement("p");
  tooltip.className = "tip";

  // uPlot is given functions that call this, so that a redraw picks up a new colour scheme.
  function colour(name) {
    return getComputedStyle(container).getPropertyValue(`--${name}`);
  }

  function containerSize() {
    return { width: container.clientWidth, height: container.clientHeight };
  }

  function formatValue(value, maximumFractionDigits) {
    const style = isMoney ? { style: "currency", currency: "USD" } : { style: "percent" };
    const format = new Intl.NumberFormat("en-US", { ...style, minimumFractionDigits: 0, maximumFractionDigits });
    return format.format(value);
  }

  function isUnfinished(index) {
    return endsUnfinished && index === lastIndex;
  }

  function describePeriod(index) {
    let text = "no calls";
    if (values[index] !== null) {
      const fractionDigits = isMoney ? 2 : 1;
      text = formatValue(values[index], fractionDigits);
    }
    if (isUnfinished(index)) {
      text += " so far";
    }
    if (releases[index]) {
      text += ` · new: ${releases[index]}`;
    }
    return `${labels[index]}: ${text}`;
  }

  function showTooltip({ cursor }) {
    const isOverPeriod = cursor.idx !== null && cursor.idx !== undefined;
    tooltip.textContent = isOverPeriod ? describePeriod(cursor.idx) : "";
  }

  function xRange() {
    if (lastIndex > 0) {
      return [0, lastIndex];
    }
    // A single period stands in the middle.
    return [-1, 1];
  }

  // The range always includes zero. `lowest` and `highest` are null if there are no values.
  function yRange(_chart, lowest, highest) {
    const bottom = Math.min(lowest ?? 0, 0) * HEADROOM;
    if (!isMoney) {
      // A share goes up to 100%.
      return [bottom, 1];
    }
    if (highest > 0) {
      return [bottom, highest * HEADROOM];
    }
    if (lowest < 0) {
      return [bottom, 0];
    }
    // There is nothing but zero, and the axis still needs a height.
    return [bottom, 1];
  }

  function axes() {
    const shared = {
      stroke: () => colour("muted"),
      font: `12px ${FONT}`,
      ticks: { show: false },
    };
    const xAxis = {
      ...shared,
      grid: { show: false },
      size: 36,
      gap: 14,
      space: 80,
      incrs: TICK_STEPS,
      values: (_chart, indexes) => indexes.map((index) => ticks[index] ?? ""),
    };
    const yAxis = {
      ...shared,
      grid: { stroke: () => colour("line"), width: 1 },
      size: 64,
      space: 44,
      values: (_chart, tickValues) => tickValues.map((value) => formatValue(value, 4)),
    };
    return [xAxis, yAxis];
  }

  function series() {
    const knownCount = values.filter((value) => value !== null).length;
    // A value between two gaps has no line, so only a point can show it.
    const hasGaps = knownCount < values.length;
    const line = {
      stroke: () => colour("accent"),
      width: 2,
      points: {
        show: knownCount < FEWEST_VALUES_WITHOUT_POINTS || hasGaps,
        size: 5,
        fill: () => colour("accent"),
      },
    };
    const xSeries = {};
    const solidLine = { ...line, fill: () => colour("accent") + FILL_ALPHA };
    const dashedLine = { ...line, dash: [5, 5] };
    return [xSeries, solidLine, dashedLine];
  }

  // The step to an unfinished period is dashed, so that it does not read as a drop.
  function seriesData() {
    const indexes = values.map((_, index) => index);
    const solidValues = values.map((value, index) => (isUnfinished(index) ? null : value));
    const dashedValues = values.map((value, index) => {
      const isOnDashedStep = isUnfinished(index) || isUnfinished(index + 1);
      return isOnDashedStep ? value : null;
    });
    return [indexes, solidValues, dashedValues];
  }

  // How far the line moves on the way into and out of a period. A release made late in a day shows on the next.
  function movementAt(index) {
    const step = (to) => Math.abs((values[to] ?? 0) - (values[to - 1] ?? values[to] ?? 0));
    const stepOut = index < lastIndex ? step(index + 1) : 0;
    // The step in counts for more, so that a release comes before the one that it replaced.
    return step(index) + stepOut / 2;
  }

  function shortened(name) {
    return name.length > LONGEST_NAME ? `${name.slice(0, LONGEST_NAME - 1)}…` : name;
  }

  // Every release gets a mark. As many as fit get a name and a line, starting where the figure moved most.
  function drawReleases(plot) {
    const { ctx, bbox } = plot;
    const scale = uPlot.pxRatio;
    const bottom = bbox.top + bbox.height;
    const indexes = [...releases.keys()].filter((index) => releases[index]);
    indexes.sort((a, b) => movementAt(b) - movementAt(a) || b - a);
    const taken = [];
    ctx.save();
    ctx.fillStyle = colour("muted");
    ctx.strokeStyle = colour("muted");
    ctx.lineWidth = scale;
    ctx.setLineDash([scale, 3 * scale]);
    ctx.font = `${NAME_SIZE * scale}px ${FONT}`;
    ctx.textAlign = "left";
    ctx.textBaseline = "bottom";
    for (const index of indexes) {
      const x = plot.valToPos(index, "x", true);
      drawMark(ctx, x, bottom + scale, MARK_SIZE * scale);

      const name = shortened(releases[index]);
      const width = ctx.measureText(name).width;
      const left = Math.max(Math.min(x - width / 2, ctx.canvas.width - width), bbox.left);
      const gap = NAME_GAP * scale;
      if (taken.some((other) => left < other.right + gap && other.left < left + width + gap)) {
        continue;
      }
      taken.push({ left, right: left + width });
      ctx.fillText(name, left, bbox.top - MARK_SIZE * scale);
      ctx.beginPath();
      ctx.moveTo(x, bbox.top);
      ctx.lineTo(x, bottom);
      ctx.stroke();
    }
    ctx.restore();
  }

  function drawMark(ctx, x, top, size) {
    ctx.beginPath();
    ctx.moveTo(x, top);
    ctx.lineTo(x + size, top + 2 * size);
    ctx.lineTo(x - size, top + 2 * size);
    ctx.fill();
  }

  const options = {
    ...containerSize(),
    padding: [hasReleases ? 24 : 14, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { time: false, range: xRange() },
      y: { range: yRange },
    },
    axes: axes(),
    series: series(),
    hooks: { setCursor: [showTooltip], draw: [drawReleases] },
  };
  const chart = new uPlot(options, seriesData(), container);
  container.append(tooltip);
  new ResizeObserver(() => chart.setSize(containerSize())).observe(container);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
})();
