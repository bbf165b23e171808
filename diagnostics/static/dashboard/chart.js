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

  const data = JSON.parse(document.getElementById("chart-data").textContent);
  const { isMoney, labels, ticks, values, endsUnfinished } = data;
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
      font: "12px Inter, system-ui, sans-serif",
      ticks: { show: false },
    };
    const xAxis = {
      ...shared,
      grid: { show: false },
      size: 36,
      gap: 10,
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

  const options = {
    ...containerSize(),
    padding: [14, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false } },
    scales: {
      x: { time: false, range: xRange() },
      y: { range: yRange },
    },
    axes: axes(),
    series: series(),
    hooks: { setCursor: [showTooltip] },
  };
  const chart = new uPlot(options, seriesData(), container);
  container.append(tooltip);
  new ResizeObserver(() => chart.setSize(containerSize())).observe(container);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => chart.redraw());
})();
