// The proof of work that the server asks for while many attempts fail. See `solves` in limits.py.

function canWork() {
  if (!crypto.subtle) console.warn("tpgn-captcha: a proof of work needs a page served over HTTPS.");
  return Boolean(crypto.subtle);
}

async function prove(challenge, { proofs, iterations, one_in }, isWanted) {
  const bytes = (text) => new TextEncoder().encode(text);
  const key = await crypto.subtle.importKey("raw", bytes(challenge), "PBKDF2", false, ["deriveBits"]);
  const found = [];
  let next = 0;
  async function search() {
    while (found.length < proofs && isWanted()) {
      const number = next++;
      const how = { name: "PBKDF2", hash: "SHA-256", salt: bytes(number), iterations };
      const digest = new DataView(await crypto.subtle.deriveBits(how, key, 32));
      if (digest.getUint32(0) % one_in === 0) found.push(number);
    }
  }
  await Promise.all(Array.from({ length: 4 }, search)); // The browser runs them on its own threads.
  return found.slice(0, proofs);
}
