// A hospital made of other people's servers: oidc-provider for OAuth and OpenID Connect, and Medplum for FHIR.
// Neither has SMART's launch context, links between pages or Bulk Data, so those few lines are here.
//
// node hospital.js SETUP.json, with periop's address, its public keys and the resources. It prints its own address.
import { generateKeyPairSync, randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { getStatus, indexSearchParameterBundle, indexStructureDefinitionBundle } from "@medplum/core";
import { readJson } from "@medplum/definitions";
import { FhirRouter, MemoryRepository } from "@medplum/fhir-router";
import Provider from "oidc-provider";

const PAGE = 5;
const KINDS = `Patient Encounter Condition Procedure ServiceRequest Appointment Observation DiagnosticReport
  MedicationRequest MedicationAdministration Medication Location`.split(/\s+/);
const { periop, keys, resources } = JSON.parse(readFileSync(process.argv[2]));

for (const name of ["types", "resources"]) indexStructureDefinitionBundle(readJson(`fhir/r4/profiles-${name}.json`));
indexSearchParameterBundle(readJson("fhir/r4/search-parameters.json"));
const [router, repository] = [new FhirRouter(), new MemoryRepository()];
for (const each of resources) await repository.createResource(each);

const server = createServer();
await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
const address = `http://127.0.0.1:${server.address().port}`;
const callbacks = (path) => periop.map((each) => `${each}/${path}/callback`);
const byKey = { token_endpoint_auth_method: "private_key_jwt", jwks: { keys } };
const provider = new Provider(address, {
  clients: [
    { client_id: "periop-launch", redirect_uris: callbacks("smart"), ...byKey },
    { client_id: "periop-pull", grant_types: ["client_credentials"], redirect_uris: [], response_types: [], ...byKey },
    { client_id: "periop", client_secret: "a secret", redirect_uris: callbacks("sign-in") },
  ],
  jwks: { keys: [generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  enabledJWA: { clientAuthSigningAlgValues: ["RS384"] },
  features: { clientCredentials: { enabled: true }, devInteractions: { enabled: false } },
  extraParams: ["launch", "aud"],
  scopes: ["openid", "launch", "launch/patient", "patient/RiskAssessment.c"].concat(
    KINDS.flatMap((kind) => [`patient/${kind}.rs`, `system/${kind}.rs`]),
  ),
  claims: { openid: ["sub", "fhirUser"], profile: ["name", "groups"] },
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, fhirUser: `Practitioner/${sub}`, name: `The ${sub}`, groups: [`${sub}s`] }),
  }),
  loadExistingGrant: (context) => provider.Grant.find(context.oidc.result?.consent?.grantId),
});

const patients = new Map();
provider.use(async (context, next) => {
  await next();
  const patient = patients.get(context.oidc?.entities.AuthorizationCode?.grantId);
  if (context.path === "/token" && patient) context.body.patient = patient;
});

function send(response, status, body, headers = { "content-type": "application/fhir+json" }) {
  response.writeHead(status, headers).end(typeof body === "object" ? JSON.stringify(body) : body);
}

const page = (response, html) => send(response, 200, `<!doctype html>${html}`, { "content-type": "text/html" });

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    const choice = params.scope.includes("launch/patient") ? '<input name="patient">' : "";
    return page(response, `<form method="post"><input name="user">${choice}<button>Allow</button></form>`);
  }
  const form = new URLSearchParams(await text(request));
  const grant = new provider.Grant({ accountId: form.get("user"), clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const grantId = await grant.save();
  patients.set(grantId, params.launch ?? form.get("patient"));
  const result = { login: { accountId: form.get("user") }, consent: { grantId } };
  return provider.interactionFinished(request, response, result);
}

let polls = 0;
async function bulk(url, response) {
  const all = (resourceType) => repository.searchResources({ resourceType, count: 1000 });
  const [, , , kind] = url.pathname.split("/");
  if (url.pathname.endsWith("$export")) return send(response, 202, "", { "content-location": `${address}/fhir/bulk` });
  if (kind) return send(response, 200, (await all(kind)).map((each) => JSON.stringify(each)).join("\n"));
  if (polls++ % 2 === 0) return send(response, 202, "", { "retry-after": "0", "x-progress": "half done" });
  const output = KINDS.map((type) => ({ type, url: `${address}/fhir/bulk/${type}` }));
  return send(response, 200, { transactionTime: new Date(), requiresAccessToken: true, output, error: [] });
}

async function fhir(url, request, response) {
  const bearer = request.headers.authorization?.split(" ")[1] ?? "-";
  const token = (await provider.AccessToken.find(bearer)) ?? (await provider.ClientCredentials.find(bearer));
  const kind = url.pathname.split("/")[2];
  if (!token) return send(response, 401, "");
  if (/export|bulk/.test(url.pathname)) return token.accountId ? send(response, 403, "") : bulk(url, response);
  if (token.accountId && !token.scope.includes(`/${kind}.`)) return send(response, 403, "");
  const isSearch = url.searchParams.has("patient");
  if (isSearch) url.searchParams.set("_count", PAGE);
  const { method, headers } = request;
  const body = method === "POST" ? JSON.parse(await text(request)) : undefined;
  const asked = { method, headers, body, url: url.pathname.slice("/fhir".length) + url.search, pathname: "", params: {}, query: {} };
  const [outcome, found] = await router.handleRequest(asked, repository);
  const offset = Number(url.searchParams.get("_offset")) + PAGE;
  url.searchParams.set("_offset", offset);
  if (isSearch && offset < found?.total) found.link = [{ relation: "next", url: url.href }];
  return send(response, getStatus(outcome), found ?? outcome);
}

const openid = provider.callback();
server.on("request", async (request, response) => {
  const url = new URL(request.url, address);
  if (url.pathname === "/fhir/.well-known/smart-configuration") {
    const found = await (await fetch(`${address}/.well-known/openid-configuration`)).json();
    return send(response, 200, { ...found, capabilities: ["permission-v2"] });
  }
  if (url.pathname === "/chart") return page(response, `<iframe width="1200" height="700" src="${url.searchParams.get("app")}"></iframe>`);
  if (url.pathname === "/written") return send(response, 200, await repository.searchResources({ resourceType: "RiskAssessment" }));
  if (url.pathname.startsWith("/interaction/")) return signIn(request, response);
  return url.pathname.startsWith("/fhir/") ? fhir(url, request, response) : openid(request, response);
});
console.log(address);
