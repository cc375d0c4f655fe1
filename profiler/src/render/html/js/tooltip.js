import { byId, clamp } from './dom.js';

const TOOLTIP_GAP = 14;

/**
 * Shows the page's one tooltip near a point of the window, and never outside it.
 * @param {number} x
 * @param {number} y
 * @param {Node[]} content
 */
export function showTooltip(x, y, content) {
  const tip = byId('tooltip', HTMLElement);
  tip.replaceChildren(...content);
  tip.hidden = false;
  const { clientWidth, clientHeight } = document.documentElement;
  const left = clamp(x + TOOLTIP_GAP, 0, clientWidth - tip.offsetWidth - 4);
  const fitsBelow = y + TOOLTIP_GAP + tip.offsetHeight < clientHeight;
  tip.style.translate = `${left}px ${fitsBelow ? y + TOOLTIP_GAP : y - TOOLTIP_GAP - tip.offsetHeight}px`;
}

// What it describes has moved.
document.addEventListener('scroll', hideTooltip, { capture: true });

export function hideTooltip() {
  byId('tooltip', HTMLElement).hidden = true;
}
