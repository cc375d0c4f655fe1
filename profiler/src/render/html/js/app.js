/** @import { Filter } from './costs.js' */
/** @import { Data, Metric } from './data.js' */
import { Costs } from './costs.js';
import { showDetails } from './details.js';
import { byId, onKey } from './dom.js';
import { showFindings } from './findings.js';
import { Flame } from './flame.js';
import { showAbout, showMatched, showTotals } from './header.js';
import { showExplorer } from './retainers.js';
import { findFrames } from './search.js';
import { showSheets, showTabs } from './sheets.js';
import { Sites } from './sites.js';
import { Switch } from './switches.js';
import { FunctionTable } from './table.js';
import { Theme } from './theme.js';
import { Timeline } from './timeline.js';

/** @type {Metric} */
const NO_SAMPLES = {
  title: 'Samples',
  name: 'samples',
  unit: 'count',
  site: [],
  process: [],
  url: [],
  bucket: [],
  value: [],
};

/** Holds what the reader has chosen, and keeps every view in step with it. */
export class App {
  #search = byId('search', HTMLInputElement);
  #reverse = byId('reverse', HTMLButtonElement);
  #help = byId('help', HTMLDialogElement);
  /** @type {Uint8Array | null} */
  #found = null;
  /** @type {Record<string, () => void>} */
  #tabKeys = {};
  #selected = -1;
  #reversed = false;

  /** @param {Data} data */
  constructor(data) {
    this.data = data;
    this.sites = new Sites(data);
    /** @type {Filter} */
    this.filter = { metric: data.metrics[0] ?? NO_SAMPLES, process: -1, url: -1, range: null };
    this.costs = new Costs(data, this.sites, this.filter);

    this.theme = new Theme(() => {
      this.flame.paint();
      this.timeline.paint();
    });
    this.flame = new Flame(data.frames, this.theme, this.costs, (frame) => this.#select(frame));
    this.table = new FunctionTable(data.frames, this.costs, (frame) => this.#select(frame));
    this.timeline = new Timeline(data.buckets, this.theme, this.costs, (range) => this.#narrow({ range }));
    const titles = data.metrics.map(({ title }) => title);
    this.metrics = new Switch('metric', null, titles, (index) => this.#narrow({ metric: data.metrics[index] }));
    this.processes = new Switch('process', 'All processes', data.processes, (process) => this.#narrow({ process }));
    this.urls = new Switch('url', 'All URLs', data.urls, (url) => this.#narrow({ url }));

    this.#search.addEventListener('input', () => this.#find());
    this.#reverse.addEventListener('click', () => this.#turnOver());
    byId('theme', HTMLElement).addEventListener('click', () => this.theme.toggle());
    byId('show-help', HTMLElement).addEventListener('click', () => this.#help.showModal());
    document.addEventListener('keydown', (event) => this.#key(event));
  }

  start() {
    showAbout(this.data.about);
    const { findings, requests, calls, owners, memory, explorer } = this.data;
    if (findings) showFindings(findings);
    const first = explorer ? showExplorer(explorer) : [];
    this.#tabKeys = showTabs([...first, 'stacks', ...showSheets({ requests, calls, owners, memory })]);
    this.#showCosts();
    this.#select(this.table.first);
  }

  /** @param {Partial<Filter>} change */
  #narrow(change) {
    Object.assign(this.filter, change);
    this.costs = new Costs(this.data, this.sites, this.filter);
    this.#showCosts();
    if (this.costs.functionTotal[this.#selected] > 0) this.#showDetails();
    else this.#select(this.table.first);
  }

  #showCosts() {
    const { costs } = this;
    showTotals(this.filter.metric, costs);
    showMatched(costs, this.#found);
    this.processes.showCosts(costs.byProcess, costs.unit);
    this.urls.showCosts(costs.byUrl, costs.unit);
    this.timeline.show(costs);
    this.flame.show(costs, this.#reversed);
    this.table.showCalls(this.#calls(), this.filter.metric.name === 'calls');
    this.table.show(costs, this.#found);
  }

  /** Those that were counted beside the metric. They may be of other processes, and have no times. */
  #calls() {
    const { data, filter } = this;
    const metric = data.metrics.find(({ name }) => name === 'calls');
    if (!metric || metric === filter.metric || filter.process >= 0 || filter.range) return null;
    const isWhole = filter.url < 0 && filter.metric === data.metrics[0];
    const counts = new Costs(data, this.sites, { ...filter, metric }).functionOwn;
    return { counts, times: isWhole ? data.callTimes : {} };
  }

  #showDetails() {
    const headings = this.data.explorer ? ['Held by', 'Holds'] : ['Callers', 'Callees'];
    showDetails(this.data.frames, this.costs, this.#selected, (frame) => this.#select(frame), headings);
  }

  /** @param {number} frame */
  #select(frame) {
    this.#selected = frame;
    this.flame.mark(this.#found, frame);
    this.table.select(frame);
    this.#showDetails();
  }

  #find() {
    try {
      this.#found = findFrames(this.data.frames, this.#search.value);
    } catch (error) {
      if (!(error instanceof SyntaxError)) throw error;
      byId('matched', HTMLElement).textContent = 'Not a regular expression';
      return;
    }
    showMatched(this.costs, this.#found);
    this.flame.mark(this.#found, this.#selected);
    this.table.show(this.costs, this.#found);
  }

  #clearSearch() {
    this.#search.value = '';
    this.#find();
  }

  #turnOver() {
    this.#reversed = !this.#reversed;
    this.#reverse.ariaPressed = String(this.#reversed);
    this.flame.resetZoom();
    this.flame.show(this.costs, this.#reversed);
  }

  /** @param {KeyboardEvent} event */
  #key(event) {
    if (this.#help.open) return;
    if (event.target === this.#search) {
      onKey(event, {
        Enter: () => {
          this.table.focus();
          this.#select(this.table.first);
        },
        Escape: () => {
          this.#clearSearch();
          this.#search.blur();
        },
      });
      return;
    }
    onKey(event, {
      ...this.#tabKeys,
      '/': () => {
        if (!byId('retainers', HTMLElement).hidden) return byId('retainer-filter', HTMLElement).focus();
        this.#search.focus();
        this.#search.select();
      },
      '?': () => this.#help.showModal(),
      Escape: () => (this.#search.value ? this.#clearSearch() : this.flame.resetZoom()),
      d: () => this.theme.toggle(),
      f: () => this.table.focus(),
      g: () => this.flame.focus(),
      m: () => this.metrics.focus(),
      p: () => this.processes.focus(),
      r: () => this.#turnOver(),
      t: () => this.timeline.focus(),
      u: () => this.urls.focus(),
    });
  }
}
