CREATE FUNCTION refuse_update() RETURNS trigger
    LANGUAGE plpgsql
    AS $$ BEGIN RAISE EXCEPTION 'a prediction is never altered'; END $$;
CREATE TABLE accesses (
    id bigint NOT NULL,
    at timestamp without time zone NOT NULL,
    actor text NOT NULL,
    viewer text,
    action text NOT NULL,
    patient_id text,
    operation_id text,
    showed_risk boolean NOT NULL
);
CREATE SEQUENCE accesses_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE accesses_id_seq OWNED BY accesses.id;
CREATE TABLE cards (
    id text NOT NULL,
    prediction_id text NOT NULL,
    clinician text NOT NULL
);
CREATE TABLE cases (
    patient_id text NOT NULL,
    stay_id text NOT NULL,
    began_at timestamp without time zone NOT NULL,
    outcomes text NOT NULL,
    features text NOT NULL
);
CREATE TABLE deployments (
    id bigint NOT NULL,
    model_version text NOT NULL,
    action text NOT NULL,
    undo_to bigint,
    at timestamp without time zone NOT NULL,
    actor text NOT NULL
);
CREATE SEQUENCE deployments_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE deployments_id_seq OWNED BY deployments.id;
CREATE TABLE estimates (
    operation_id text NOT NULL,
    clinician text NOT NULL,
    prediction_id text NOT NULL,
    at timestamp without time zone NOT NULL,
    blind boolean NOT NULL,
    risks text NOT NULL
);
CREATE TABLE feedback (
    prediction_id text NOT NULL,
    clinician text NOT NULL,
    at timestamp without time zone NOT NULL,
    source text NOT NULL,
    verdict text,
    comment text
);
CREATE TABLE mentions (
    patient_id text NOT NULL,
    kind text NOT NULL,
    id text NOT NULL
);
CREATE TABLE models (
    version text NOT NULL,
    name text NOT NULL,
    body text NOT NULL,
    added_at timestamp without time zone NOT NULL,
    origin text NOT NULL
);
CREATE TABLE operations (
    id text NOT NULL,
    patient_id text NOT NULL,
    request_id text NOT NULL,
    status text NOT NULL,
    booked_for timestamp without time zone,
    began_at timestamp without time zone,
    details text NOT NULL,
    prediction_id text
);
CREATE TABLE patients (
    id text NOT NULL,
    revision text NOT NULL,
    changed_at timestamp without time zone NOT NULL,
    stale boolean NOT NULL,
    due_at timestamp without time zone,
    person_id text NOT NULL,
    banner text
);
CREATE TABLE periop_schema (
    version_num character varying(32) NOT NULL
);
CREATE TABLE predictions (
    id text NOT NULL,
    operation_id text NOT NULL,
    made_at timestamp without time zone NOT NULL,
    model_version text NOT NULL,
    risks text NOT NULL,
    inputs text NOT NULL
);
CREATE TABLE receipts (
    patient_id text NOT NULL,
    digest text NOT NULL
);
CREATE TABLE resources (
    kind text NOT NULL,
    id text NOT NULL,
    patient_id text,
    body text NOT NULL,
    received_at timestamp without time zone NOT NULL
);
CREATE TABLE settings (
    name text NOT NULL,
    value text NOT NULL
);
CREATE TABLE tokens (
    kind text NOT NULL,
    digest text NOT NULL,
    expires_at timestamp without time zone
);
ALTER TABLE ONLY accesses ALTER COLUMN id SET DEFAULT nextval('accesses_id_seq'::regclass);
ALTER TABLE ONLY deployments ALTER COLUMN id SET DEFAULT nextval('deployments_id_seq'::regclass);
INSERT INTO accesses VALUES (1, '2024-03-04 08:00:00', 'feed', NULL, 'promoted model bf8566e05b2b', NULL, NULL, false);
INSERT INTO accesses VALUES (2, '2024-03-04 08:00:00', 'feed', NULL, 'posted records', 'p1', NULL, false);
INSERT INTO accesses VALUES (3, '2024-03-04 08:00:00', 'feed', NULL, 'posted records', 'p1', NULL, false);
INSERT INTO accesses VALUES (4, '2024-03-04 08:00:00', 'owner', 'owner', 'gave an estimate', 'p1', '7f80f0a5-3d9d-4e3a-83d7-4440617d393e', false);
INSERT INTO accesses VALUES (5, '2024-03-04 08:00:00', 'feed', NULL, 'posted records', 'twice-a', NULL, false);
INSERT INTO accesses VALUES (6, '2024-03-04 08:00:00', 'feed', NULL, 'posted records', 'twice-b', NULL, false);
INSERT INTO deployments VALUES (1, 'bf8566e05b2b', 'promoted', NULL, '2024-03-04 08:00:00', 'feed');
INSERT INTO estimates VALUES ('7f80f0a5-3d9d-4e3a-83d7-4440617d393e', 'owner', '5a7ac760-9820-4353-bc39-3f7fd9594430', '2024-03-04 08:00:00', true, '{"sepsis":0.05}');
INSERT INTO models VALUES ('bf8566e05b2b', 'first', '{
 "format": 1,
 "name": "first",
 "title": "First",
 "population": "Made-up adults",
 "citation": "",
 "confirmation": "",
 "errata": [],
 "notes": [],
 "audit_only": false,
 "retrospective": false,
 "inputs": [
  {
   "name": "age",
   "label": "Age",
   "help": "",
   "synonyms": [],
   "kind": "number",
   "unit": "",
   "units": {},
   "min": 0.0,
   "max": 120.0,
   "whole": false,
   "completed": false
  }
 ],
 "optional": [],
 "limits": [],
 "cautions": [],
 "fills": {},
 "normal": {},
 "scores": {},
 "outcomes": [
  {
   "name": "sepsis",
   "label": "Sepsis",
   "mortality": false,
   "internal": false,
   "formula": {
    "kind": "logistic",
    "intercept": -4.0,
    "terms": [
     {
      "label": "",
      "input": "age",
      "kind": "number",
      "coefficients": [0.02],
      "transform": "none",
      "centre": 0.0
     }
    ]
   },
   "explained_by": [],
   "groups": []
  }
 ],
 "panel": true
}
', '2024-03-04 08:00:00', 'file');
INSERT INTO operations VALUES ('7f80f0a5-3d9d-4e3a-83d7-4440617d393e', 'p1', 'b1', 'planned', '2024-03-05 14:00:00', NULL, '{"description":"Coronary bypass","written":"http://hl7.org/fhir/sid/icd-9-cm|36.12","procedure":"icd9proc 36.12","surgeon":null,"when":"2024-03-05T14:00:00","offset":0,"in_hospital":false,"other_code":false,"problem":null}', '5a7ac760-9820-4353-bc39-3f7fd9594430');
INSERT INTO patients VALUES ('p1', '887698d6571f059a', '2024-03-04 08:00:00', false, '2024-03-04 08:10:00', 'p1', '{"name":null,"number":"p1","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO patients VALUES ('twice-a', 'c0508c46c215f406', '2024-03-04 08:00:00', false, NULL, 'twice-a', '{"name":null,"number":"twice-a","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO patients VALUES ('twice-b', '0935a5e3b7e3bd98', '2024-03-04 08:00:00', false, NULL, 'twice-b', '{"name":null,"number":"twice-b","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO periop_schema VALUES ('0001');
INSERT INTO predictions VALUES ('5a7ac760-9820-4353-bc39-3f7fd9594430', '7f80f0a5-3d9d-4e3a-83d7-4440617d393e', '2024-03-04 08:00:00', 'bf8566e05b2b', '{"sepsis":{"low":0.07446794516602807,"high":0.07446794516602807}}', '{"age":74,"sex":"female","days_before_operation":0,"procedure":"icd9proc:H:3612","surgery_type":"cardiothoracic","history":"unknown","reference_creatinine":0.8201,"lab_haemoglobin_last":9.5,"lab_haemoglobin_min":9.5,"lab_haemoglobin_max":9.5,"lab_haemoglobin_count":1,"lab_haematocrit_count":0,"lab_white_cells_count":0,"lab_platelets_count":0,"lab_red_cell_width_count":0,"lab_sodium_count":0,"lab_potassium_count":0,"lab_chloride_count":0,"lab_bicarbonate_count":0,"lab_creatinine_count":0,"lab_urea_nitrogen_count":0,"lab_glucose_count":0,"lab_calcium_count":0,"lab_albumin_count":0,"lab_bilirubin_count":0,"lab_alt_count":0,"lab_ast_count":0,"lab_alkaline_phosphatase_count":0,"lab_inr_count":0,"lab_aptt_count":0,"lab_lactate_count":0,"lab_hba1c_count":0,"lab_crp_count":0,"lab_nt_probnp_count":0,"lab_urine_protein_count":0,"lab_urine_glucose_count":0}');
INSERT INTO receipts VALUES ('p1', '67bbc9ab9727a852715446050b68f5efa0ef38bc91a2ae09370498ee8d0b3f24');
INSERT INTO receipts VALUES ('p1', '19a6cde3c130eec15d045dbc787964840cf2977ff01fb239b45118e559d39c02');
INSERT INTO receipts VALUES ('twice-a', '717e19dad8e31c6069c5881fe1a8b96c6a3be1ef422a8f7bfa26fe79c8d8b2c6');
INSERT INTO receipts VALUES ('twice-b', 'e0c0bc2dee1ee4fe781242117b3b061f4b7b33e1160e1910ee73a16bb48ecdaa');
INSERT INTO resources VALUES ('Patient', 'p1', 'p1', '{"birthDate":"1950-01-01","gender":"female","id":"p1","identifier":[{"system":"https://fhir.nhs.uk/Id/nhs-number","value":"943 476 5919"}],"resourceType":"Patient"}', '2024-03-04 08:00:00');
INSERT INTO resources VALUES ('Observation', 'o1', 'p1', '{"code":{"coding":[{"code":"718-7","system":"http://loinc.org"}]},"effectiveDateTime":"2024-03-04T05:00:00+00:00","id":"o1","issued":"2024-03-04T05:30:00+00:00","resourceType":"Observation","status":"final","subject":{"reference":"Patient/p1"},"valueQuantity":{"code":"g/dL","value":9.5}}', '2024-03-04 08:00:00');
INSERT INTO resources VALUES ('ServiceRequest', 'b1', 'p1', '{"code":{"coding":[{"code":"36.12","system":"http://hl7.org/fhir/sid/icd-9-cm"}],"text":"Coronary bypass"},"id":"b1","identifier":[{"system":"urn:orders","value":"55"}],"intent":"order","occurrenceDateTime":"2024-03-05T14:00:00+00:00","resourceType":"ServiceRequest","status":"active","subject":{"reference":"Patient/p1"}}', '2024-03-04 08:00:00');
INSERT INTO resources VALUES ('Patient', 'twice-a', 'twice-a', '{"birthDate":"1950-01-01","gender":"female","id":"twice-a","identifier":[{"system":"urn:mrn","value":"7"}],"resourceType":"Patient"}', '2024-03-04 08:00:00');
INSERT INTO resources VALUES ('Patient', 'twice-b', 'twice-b', '{"birthDate":"1950-01-01","gender":"female","id":"twice-b","identifier":[{"system":"urn:mrn","value":"7"}],"resourceType":"Patient"}', '2024-03-04 08:00:00');
INSERT INTO settings VALUES ('record_options', '{}');
INSERT INTO settings VALUES ('rules', '"7baa0441fec72bcddac79ee711f4489f156641548a3cb882f6ebe3e802e443b9"');
INSERT INTO settings VALUES ('feed_carries', '["labs"]');
SELECT pg_catalog.setval('accesses_id_seq', 6, true);
SELECT pg_catalog.setval('deployments_id_seq', 1, true);
ALTER TABLE ONLY periop_schema
    ADD CONSTRAINT periop_schema_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY accesses
    ADD CONSTRAINT pk_accesses PRIMARY KEY (id);
ALTER TABLE ONLY cards
    ADD CONSTRAINT pk_cards PRIMARY KEY (id);
ALTER TABLE ONLY cases
    ADD CONSTRAINT pk_cases PRIMARY KEY (patient_id, stay_id);
ALTER TABLE ONLY deployments
    ADD CONSTRAINT pk_deployments PRIMARY KEY (id);
ALTER TABLE ONLY estimates
    ADD CONSTRAINT pk_estimates PRIMARY KEY (operation_id, clinician);
ALTER TABLE ONLY feedback
    ADD CONSTRAINT pk_feedback PRIMARY KEY (prediction_id, clinician, at);
ALTER TABLE ONLY mentions
    ADD CONSTRAINT pk_mentions PRIMARY KEY (patient_id, kind, id);
ALTER TABLE ONLY models
    ADD CONSTRAINT pk_models PRIMARY KEY (version);
ALTER TABLE ONLY operations
    ADD CONSTRAINT pk_operations PRIMARY KEY (id);
ALTER TABLE ONLY patients
    ADD CONSTRAINT pk_patients PRIMARY KEY (id);
ALTER TABLE ONLY predictions
    ADD CONSTRAINT pk_predictions PRIMARY KEY (id);
ALTER TABLE ONLY receipts
    ADD CONSTRAINT pk_receipts PRIMARY KEY (patient_id, digest);
ALTER TABLE ONLY resources
    ADD CONSTRAINT pk_resources PRIMARY KEY (kind, id);
ALTER TABLE ONLY settings
    ADD CONSTRAINT pk_settings PRIMARY KEY (name);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (kind, digest);
ALTER TABLE ONLY operations
    ADD CONSTRAINT uq_operations_patient_id_request_id UNIQUE (patient_id, request_id);
CREATE INDEX ix_accesses_at ON accesses USING btree (at);
CREATE INDEX ix_accesses_patient_id ON accesses USING btree (patient_id);
CREATE INDEX ix_cards_prediction_id ON cards USING btree (prediction_id);
CREATE INDEX ix_estimates_prediction_id ON estimates USING btree (prediction_id);
CREATE INDEX ix_mentions_kind_id ON mentions USING btree (kind, id);
CREATE INDEX ix_operations_status_booked_for ON operations USING btree (status, booked_for);
CREATE INDEX ix_patients_due_at ON patients USING btree (due_at);
CREATE INDEX ix_patients_person_id ON patients USING btree (person_id);
CREATE INDEX ix_predictions_operation_id_made_at ON predictions USING btree (operation_id, made_at);
CREATE INDEX ix_resources_patient_id ON resources USING btree (patient_id);
CREATE INDEX ix_tokens_expires_at ON tokens USING btree (expires_at);
CREATE TRIGGER predictions_stand BEFORE UPDATE ON predictions FOR EACH ROW EXECUTE FUNCTION refuse_update();
ALTER TABLE ONLY cards
    ADD CONSTRAINT fk_cards_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY cases
    ADD CONSTRAINT fk_cases_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
ALTER TABLE ONLY deployments
    ADD CONSTRAINT fk_deployments_model_version FOREIGN KEY (model_version) REFERENCES models(version);
ALTER TABLE ONLY estimates
    ADD CONSTRAINT fk_estimates_operation_id FOREIGN KEY (operation_id) REFERENCES operations(id) ON DELETE CASCADE;
ALTER TABLE ONLY estimates
    ADD CONSTRAINT fk_estimates_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY feedback
    ADD CONSTRAINT fk_feedback_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY mentions
    ADD CONSTRAINT fk_mentions_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
ALTER TABLE ONLY operations
    ADD CONSTRAINT fk_operations_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
ALTER TABLE ONLY predictions
    ADD CONSTRAINT fk_predictions_model_version FOREIGN KEY (model_version) REFERENCES models(version);
ALTER TABLE ONLY predictions
    ADD CONSTRAINT fk_predictions_operation_id FOREIGN KEY (operation_id) REFERENCES operations(id) ON DELETE CASCADE;
ALTER TABLE ONLY resources
    ADD CONSTRAINT fk_resources_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
