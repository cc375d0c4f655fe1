import { App } from './app.js';
import { decode } from './data.js';
import { byId } from './dom.js';

const notice = byId('notice', HTMLElement);
const packed = document.getElementById('data')?.textContent ?? '';
// Gzip has a checksum, so data that is cut or changed fails here.
const profile = await decode(packed).catch(() => null);
try {
  if (profile) {
    byId('report', HTMLElement).hidden = false;
    new App(profile).start();
    notice.hidden = true;
  } else {
    notice.textContent = 'This file is cut short or damaged. Copy or download it again.';
  }
} catch (error) {
  notice.textContent = `This report could not be shown (${error}). It needs a browser of mid-2024 or later.`;
  throw error;
}
