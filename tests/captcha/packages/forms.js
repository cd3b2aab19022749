// A form for each vendor's React and Vue package. The page sets `server`, and calls `show` with a
// key of FORMS. A token or an error goes into `tokens` or `errors`.

import HCaptcha from "@hcaptcha/react-hcaptcha";
import VueHcaptcha from "@hcaptcha/vue3-hcaptcha";
import { Turnstile } from "@marsidev/react-turnstile";
import { createElement as element, createRef } from "react";
import { createRoot } from "react-dom/client";
import ReCAPTCHA from "react-google-recaptcha";
import { GoogleReCaptchaProvider, useGoogleReCaptcha } from "react-google-recaptcha-v3";
import { createApp, h } from "vue";
import { useReCaptcha, VueReCaptcha } from "vue-recaptcha-v3";
import VueTurnstile from "vue-turnstile";
import VueRecaptcha from "vue3-recaptcha2";

Object.assign(window, { tokens: [], errors: [] });
const got = (token) => token && tokens.push(token);
const failed = (error) => errors.push(String(error));
const sitekey = "unused";
const ref = createRef();

function react(component, properties, join) {
  const button = element("button", { type: "button", onClick: join }, "Join");
  const root = createRoot(document.forms[0]);
  root.render(element("div", null, element(component, { ref, ...properties }), button));
  return () => root.unmount();
}

function vue(setup, ...plugin) {
  const app = createApp({ setup });
  if (plugin.length) app.use(...plugin);
  app.mount(document.forms[0]);
  return () => app.unmount();
}

const hcaptcha = () => ({ sitekey, apihost: server, sentry: false, onError: failed });
const turnstile = { siteKey: sitekey, injectScript: false, onSuccess: got, onError: failed };

function JoinWithAction() {
  const { executeRecaptcha } = useGoogleReCaptcha();
  const onClick = () => executeRecaptcha("join").then(got);
  return element("button", { type: "button", onClick, disabled: !executeRecaptcha }, "Join");
}

const FORMS = {
  "react-hcaptcha": () => react(HCaptcha, { ...hcaptcha(), onVerify: got }),
  "react-hcaptcha invisible": () =>
    react(HCaptcha, { ...hcaptcha(), size: "invisible" }, async () => {
      ref.current.setData({ rqdata: "unused" });
      got((await ref.current.execute({ async: true })).response);
      ref.current.close();
    }),
  "vue3-hcaptcha": () =>
    vue(() => () =>
      h(VueHcaptcha, { sitekey, apiEndpoint: `${server}/1/api.js`, rqdata: "unused", onVerify: got }),
    ),
  "react-google-recaptcha": () => react(ReCAPTCHA, { sitekey, onChange: got }),
  "react-google-recaptcha invisible": () =>
    react(ReCAPTCHA, { sitekey, size: "invisible" }, () => ref.current.executeAsync().then(got)),
  "react-google-recaptcha-v3": () => {
    const root = createRoot(document.forms[0]);
    root.render(element(GoogleReCaptchaProvider, { reCaptchaKey: sitekey }, element(JoinWithAction)));
    return () => root.unmount();
  },
  "vue3-recaptcha2": () => vue(() => () => h(VueRecaptcha, { sitekey, onVerify: got })),
  "vue-recaptcha-v3": () =>
    vue(
      () => {
        const { executeRecaptcha, recaptchaLoaded } = useReCaptcha();
        const onClick = () => recaptchaLoaded().then(() => executeRecaptcha("join")).then(got);
        return () => h("button", { type: "button", onClick }, "Join");
      },
      VueReCaptcha,
      { siteKey: sitekey, loaderOptions: { customUrl: `${server}/recaptcha/enterprise.js` } },
    ),
  "react-turnstile": () => react(Turnstile, turnstile),
  "react-turnstile invisible": () => react(Turnstile, { ...turnstile, options: { size: "invisible" } }),
  "react-turnstile execute": () =>
    react(Turnstile, { ...turnstile, options: { execution: "execute" } }, () => ref.current.execute()),
  "vue-turnstile": () =>
    vue(() => () => h(VueTurnstile, { siteKey: sitekey, modelValue: "", "onUpdate:modelValue": got })),
};

window.show = (name) => (window.unmount = FORMS[name]());
