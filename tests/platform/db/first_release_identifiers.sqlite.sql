BEGIN TRANSACTION;
CREATE TABLE accesses (
	id INTEGER NOT NULL, 
	at DATETIME NOT NULL, 
	actor TEXT NOT NULL, 
	viewer TEXT, 
	action TEXT NOT NULL, 
	patient_id TEXT, 
	operation_id TEXT, 
	showed_risk BOOLEAN NOT NULL, 
	CONSTRAINT pk_accesses PRIMARY KEY (id)
);
INSERT INTO "accesses" VALUES(1,'2024-03-04 08:00:00.000000','feed',NULL,'promoted model bf8566e05b2b',NULL,NULL,0);
INSERT INTO "accesses" VALUES(2,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','p1',NULL,0);
INSERT INTO "accesses" VALUES(3,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','p1',NULL,0);
INSERT INTO "accesses" VALUES(4,'2024-03-04 08:00:00.000000','owner','owner','gave an estimate','p1','8a37c252-c380-427d-8ee0-4ff1098b8877',0);
INSERT INTO "accesses" VALUES(5,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','twice-a',NULL,0);
INSERT INTO "accesses" VALUES(6,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','twice-b',NULL,0);
CREATE TABLE cards (
	id TEXT NOT NULL, 
	prediction_id TEXT NOT NULL, 
	clinician TEXT NOT NULL, 
	CONSTRAINT pk_cards PRIMARY KEY (id), 
	CONSTRAINT fk_cards_prediction_id FOREIGN KEY(prediction_id) REFERENCES predictions (id) ON DELETE CASCADE
);
CREATE TABLE cases (
	patient_id TEXT NOT NULL, 
	stay_id TEXT NOT NULL, 
	began_at DATETIME NOT NULL, 
	outcomes TEXT NOT NULL, 
	features TEXT NOT NULL, 
	CONSTRAINT pk_cases PRIMARY KEY (patient_id, stay_id), 
	CONSTRAINT fk_cases_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE
);
CREATE TABLE deployments (
	id INTEGER NOT NULL, 
	model_version TEXT NOT NULL, 
	action TEXT NOT NULL, 
	undo_to BIGINT, 
	at DATETIME NOT NULL, 
	actor TEXT NOT NULL, 
	CONSTRAINT pk_deployments PRIMARY KEY (id), 
	CONSTRAINT fk_deployments_model_version FOREIGN KEY(model_version) REFERENCES models (version)
);
INSERT INTO "deployments" VALUES(1,'bf8566e05b2b','promoted',NULL,'2024-03-04 08:00:00.000000','feed');
CREATE TABLE estimates (
	operation_id TEXT NOT NULL, 
	clinician TEXT NOT NULL, 
	prediction_id TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	blind BOOLEAN NOT NULL, 
	risks TEXT NOT NULL, 
	CONSTRAINT pk_estimates PRIMARY KEY (operation_id, clinician), 
	CONSTRAINT fk_estimates_operation_id FOREIGN KEY(operation_id) REFERENCES operations (id) ON DELETE CASCADE, 
	CONSTRAINT fk_estimates_prediction_id FOREIGN KEY(prediction_id) REFERENCES predictions (id) ON DELETE CASCADE
);
INSERT INTO "estimates" VALUES('8a37c252-c380-427d-8ee0-4ff1098b8877','owner','769e0687-7c91-4ccb-b42a-e41d2b3ef296','2024-03-04 08:00:00.000000',1,'{"sepsis":0.05}');
CREATE TABLE feedback (
	prediction_id TEXT NOT NULL, 
	clinician TEXT NOT NULL, 
	at DATETIME NOT NULL, 
	source TEXT NOT NULL, 
	verdict TEXT, 
	comment TEXT, 
	CONSTRAINT pk_feedback PRIMARY KEY (prediction_id, clinician, at), 
	CONSTRAINT fk_feedback_prediction_id FOREIGN KEY(prediction_id) REFERENCES predictions (id) ON DELETE CASCADE
);
CREATE TABLE mentions (
	patient_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	CONSTRAINT pk_mentions PRIMARY KEY (patient_id, kind, id), 
	CONSTRAINT fk_mentions_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE
);
CREATE TABLE models (
	version TEXT NOT NULL, 
	name TEXT NOT NULL, 
	body TEXT NOT NULL, 
	added_at DATETIME NOT NULL, 
	origin TEXT NOT NULL, 
	CONSTRAINT pk_models PRIMARY KEY (version)
);
INSERT INTO "models" VALUES('bf8566e05b2b','first','{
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
','2024-03-04 08:00:00.000000','file');
CREATE TABLE operations (
	id TEXT NOT NULL, 
	patient_id TEXT NOT NULL, 
	request_id TEXT NOT NULL, 
	status TEXT NOT NULL, 
	booked_for DATETIME, 
	began_at DATETIME, 
	details TEXT NOT NULL, 
	prediction_id TEXT, 
	CONSTRAINT pk_operations PRIMARY KEY (id), 
	CONSTRAINT fk_operations_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE, 
	CONSTRAINT uq_operations_patient_id_request_id UNIQUE (patient_id, request_id)
);
INSERT INTO "operations" VALUES('8a37c252-c380-427d-8ee0-4ff1098b8877','p1','b1','planned','2024-03-05 14:00:00.000000',NULL,'{"description":"Coronary bypass","written":"http://hl7.org/fhir/sid/icd-9-cm|36.12","procedure":"icd9proc 36.12","surgeon":null,"when":"2024-03-05T14:00:00","offset":0,"in_hospital":false,"other_code":false,"problem":null}','769e0687-7c91-4ccb-b42a-e41d2b3ef296');
CREATE TABLE patients (
	id TEXT NOT NULL, 
	revision TEXT NOT NULL, 
	changed_at DATETIME NOT NULL, 
	stale BOOLEAN NOT NULL, 
	due_at DATETIME, 
	person_id TEXT NOT NULL, 
	banner TEXT, 
	CONSTRAINT pk_patients PRIMARY KEY (id)
);
INSERT INTO "patients" VALUES('p1','914449200e1cc053','2024-03-04 08:00:00.000000',0,'2024-03-04 08:10:00.000000','p1','{"name":null,"number":"p1","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO "patients" VALUES('twice-a','0ec6d9a5b0c68b56','2024-03-04 08:00:00.000000',0,NULL,'twice-a','{"name":null,"number":"twice-a","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO "patients" VALUES('twice-b','de4aa3060e154186','2024-03-04 08:00:00.000000',0,NULL,'twice-b','{"name":null,"number":"twice-b","born":"1950-01-01","sex":"female","synthetic":false}');
CREATE TABLE periop_schema (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT periop_schema_pkc PRIMARY KEY (version_num)
);
INSERT INTO "periop_schema" VALUES('0001');
CREATE TABLE predictions (
	id TEXT NOT NULL, 
	operation_id TEXT NOT NULL, 
	made_at DATETIME NOT NULL, 
	model_version TEXT NOT NULL, 
	risks TEXT NOT NULL, 
	inputs TEXT NOT NULL, 
	CONSTRAINT pk_predictions PRIMARY KEY (id), 
	CONSTRAINT fk_predictions_operation_id FOREIGN KEY(operation_id) REFERENCES operations (id) ON DELETE CASCADE, 
	CONSTRAINT fk_predictions_model_version FOREIGN KEY(model_version) REFERENCES models (version)
);
INSERT INTO "predictions" VALUES('769e0687-7c91-4ccb-b42a-e41d2b3ef296','8a37c252-c380-427d-8ee0-4ff1098b8877','2024-03-04 08:00:00.000000','bf8566e05b2b','{"sepsis":{"low":0.07446794516602807,"high":0.07446794516602807}}','{"age":74,"sex":"female","days_before_operation":0,"procedure":"icd9proc:H:3612","surgery_type":"cardiothoracic","history":"unknown","reference_creatinine":0.8201,"lab_haemoglobin_last":9.5,"lab_haemoglobin_min":9.5,"lab_haemoglobin_max":9.5,"lab_haemoglobin_count":1,"lab_haematocrit_count":0,"lab_white_cells_count":0,"lab_platelets_count":0,"lab_red_cell_width_count":0,"lab_sodium_count":0,"lab_potassium_count":0,"lab_chloride_count":0,"lab_bicarbonate_count":0,"lab_creatinine_count":0,"lab_urea_nitrogen_count":0,"lab_glucose_count":0,"lab_calcium_count":0,"lab_albumin_count":0,"lab_bilirubin_count":0,"lab_alt_count":0,"lab_ast_count":0,"lab_alkaline_phosphatase_count":0,"lab_inr_count":0,"lab_aptt_count":0,"lab_lactate_count":0,"lab_hba1c_count":0,"lab_crp_count":0,"lab_nt_probnp_count":0,"lab_urine_protein_count":0,"lab_urine_glucose_count":0}');
CREATE TABLE receipts (
	patient_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	CONSTRAINT pk_receipts PRIMARY KEY (patient_id, digest)
);
INSERT INTO "receipts" VALUES('p1','67bbc9ab9727a852715446050b68f5efa0ef38bc91a2ae09370498ee8d0b3f24');
INSERT INTO "receipts" VALUES('p1','19a6cde3c130eec15d045dbc787964840cf2977ff01fb239b45118e559d39c02');
INSERT INTO "receipts" VALUES('twice-a','717e19dad8e31c6069c5881fe1a8b96c6a3be1ef422a8f7bfa26fe79c8d8b2c6');
INSERT INTO "receipts" VALUES('twice-b','e0c0bc2dee1ee4fe781242117b3b061f4b7b33e1160e1910ee73a16bb48ecdaa');
CREATE TABLE resources (
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	patient_id TEXT, 
	body TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	CONSTRAINT pk_resources PRIMARY KEY (kind, id), 
	CONSTRAINT fk_resources_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE
);
INSERT INTO "resources" VALUES('Patient','p1','p1','{"birthDate":"1950-01-01","gender":"female","id":"p1","identifier":[{"system":"https://fhir.nhs.uk/Id/nhs-number","value":"943 476 5919"}],"resourceType":"Patient"}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('ServiceRequest','b1','p1','{"code":{"coding":[{"code":"36.12","system":"http://hl7.org/fhir/sid/icd-9-cm"}],"text":"Coronary bypass"},"id":"b1","identifier":[{"system":"urn:orders","value":"55"}],"intent":"order","occurrenceDateTime":"2024-03-05T14:00:00+00:00","resourceType":"ServiceRequest","status":"active","subject":{"reference":"Patient/p1"}}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Observation','o1','p1','{"code":{"coding":[{"code":"718-7","system":"http://loinc.org"}]},"effectiveDateTime":"2024-03-04T05:00:00+00:00","id":"o1","issued":"2024-03-04T05:30:00+00:00","resourceType":"Observation","status":"final","subject":{"reference":"Patient/p1"},"valueQuantity":{"code":"g/dL","value":9.5}}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Patient','twice-a','twice-a','{"birthDate":"1950-01-01","gender":"female","id":"twice-a","identifier":[{"system":"urn:mrn","value":"7"}],"resourceType":"Patient"}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Patient','twice-b','twice-b','{"birthDate":"1950-01-01","gender":"female","id":"twice-b","identifier":[{"system":"urn:mrn","value":"7"}],"resourceType":"Patient"}','2024-03-04 08:00:00.000000');
CREATE TABLE settings (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT pk_settings PRIMARY KEY (name)
);
INSERT INTO "settings" VALUES('record_options','{}');
INSERT INTO "settings" VALUES('rules','"7baa0441fec72bcddac79ee711f4489f156641548a3cb882f6ebe3e802e443b9"');
INSERT INTO "settings" VALUES('feed_carries','["labs"]');
CREATE TABLE tokens (
	kind TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	expires_at DATETIME, 
	CONSTRAINT pk_tokens PRIMARY KEY (kind, digest)
);
CREATE INDEX ix_tokens_expires_at ON tokens (expires_at);
CREATE INDEX ix_patients_due_at ON patients (due_at);
CREATE INDEX ix_patients_person_id ON patients (person_id);
CREATE INDEX ix_resources_patient_id ON resources (patient_id);
CREATE INDEX ix_mentions_kind_id ON mentions (kind, id);
CREATE INDEX ix_operations_status_booked_for ON operations (status, booked_for);
CREATE INDEX ix_predictions_operation_id_made_at ON predictions (operation_id, made_at);
CREATE INDEX ix_estimates_prediction_id ON estimates (prediction_id);
CREATE INDEX ix_cards_prediction_id ON cards (prediction_id);
CREATE INDEX ix_accesses_at ON accesses (at);
CREATE INDEX ix_accesses_patient_id ON accesses (patient_id);
CREATE TRIGGER predictions_stand BEFORE UPDATE ON predictions BEGIN SELECT RAISE(ABORT, 'a prediction is never altered'); END;
COMMIT;
