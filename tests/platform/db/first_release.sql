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
INSERT INTO "accesses" VALUES(2,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','p2',NULL,0);
INSERT INTO "accesses" VALUES(3,'2024-03-04 08:00:00.000000','feed',NULL,'posted records','p1',NULL,0);
INSERT INTO "accesses" VALUES(4,'2024-03-04 08:00:00.000000','owner','owner','gave an estimate','p1','d64bfe15-e921-4e10-b908-e139eacee328',0);
INSERT INTO "accesses" VALUES(5,'2024-03-04 08:00:00.000000','owner','owner','gave feedback','p1','d64bfe15-e921-4e10-b908-e139eacee328',0);
INSERT INTO "accesses" VALUES(6,'2024-03-04 08:00:00.000000','owner','owner','saw a card','p1','d64bfe15-e921-4e10-b908-e139eacee328',1);
CREATE TABLE cards (
	id TEXT NOT NULL, 
	prediction_id TEXT NOT NULL, 
	clinician TEXT NOT NULL, 
	CONSTRAINT pk_cards PRIMARY KEY (id), 
	CONSTRAINT fk_cards_prediction_id FOREIGN KEY(prediction_id) REFERENCES predictions (id) ON DELETE CASCADE
);
INSERT INTO "cards" VALUES('ed557b74-5dfe-4dd1-b768-2d4fbd38cea6','050445a9-185d-4bdd-9e7d-5cbf9389177c','owner');
CREATE TABLE cases (
	patient_id TEXT NOT NULL, 
	stay_id TEXT NOT NULL, 
	began_at DATETIME NOT NULL, 
	outcomes TEXT NOT NULL, 
	features TEXT NOT NULL, 
	CONSTRAINT pk_cases PRIMARY KEY (patient_id, stay_id), 
	CONSTRAINT fk_cases_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE
);
INSERT INTO "cases" VALUES('p2','e2','2024-03-04 13:00:00.000000','{"days_to_discharge":4}','{"date":"2024-03-04","age":74,"sex":"female","admission_urgency":"elective","admission_source":"home or clinic","days_before_operation":0,"procedure":"icd9proc:H:3612","surgery_type":"cardiothoracic","history":"unknown","reference_creatinine":0.8201,"lab_haemoglobin_count":0,"lab_haematocrit_count":0,"lab_white_cells_count":0,"lab_platelets_count":0,"lab_red_cell_width_count":0,"lab_sodium_count":0,"lab_potassium_count":0,"lab_chloride_count":0,"lab_bicarbonate_count":0,"lab_creatinine_count":0,"lab_urea_nitrogen_count":0,"lab_glucose_count":0,"lab_calcium_count":0,"lab_albumin_count":0,"lab_bilirubin_count":0,"lab_alt_count":0,"lab_ast_count":0,"lab_alkaline_phosphatase_count":0,"lab_inr_count":0,"lab_aptt_count":0,"lab_lactate_count":0,"lab_hba1c_count":0,"lab_crp_count":0,"lab_nt_probnp_count":0,"lab_urine_protein_count":0,"lab_urine_glucose_count":0}');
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
INSERT INTO "estimates" VALUES('d64bfe15-e921-4e10-b908-e139eacee328','owner','050445a9-185d-4bdd-9e7d-5cbf9389177c','2024-03-04 08:00:00.000000',1,'{"sepsis":0.05}');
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
INSERT INTO "feedback" VALUES('050445a9-185d-4bdd-9e7d-5cbf9389177c','owner','2024-03-04 08:00:00.000000','page','agree','"A comment"');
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
INSERT INTO "operations" VALUES('d64bfe15-e921-4e10-b908-e139eacee328','p1','b1','planned','2024-03-04 13:00:00.000000',NULL,'{"description":"Coronary bypass","written":"http://hl7.org/fhir/sid/icd-9-cm|36.12","procedure":"icd9proc 36.12","surgeon":null,"when":"2024-03-04T13:00:00","offset":0,"in_hospital":false,"problem":null}','050445a9-185d-4bdd-9e7d-5cbf9389177c');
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
INSERT INTO "patients" VALUES('p2','bce7fc1a970e253e','2024-03-04 08:00:00.000000',0,NULL,'p2','{"name":null,"number":"p2","born":"1950-01-01","sex":"female","synthetic":false}');
INSERT INTO "patients" VALUES('p1','2dd18aec40195848','2024-03-04 08:00:00.000000',0,'2024-03-04 08:10:00.000000','p1','{"name":null,"number":"p1","born":"1950-01-01","sex":"female","synthetic":false}');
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
INSERT INTO "predictions" VALUES('050445a9-185d-4bdd-9e7d-5cbf9389177c','d64bfe15-e921-4e10-b908-e139eacee328','2024-03-04 08:00:00.000000','bf8566e05b2b','{"sepsis":{"low":0.07446794516602807,"high":0.07446794516602807}}','{"age":74,"sex":"female","days_before_operation":0,"procedure":"icd9proc:H:3612","surgery_type":"cardiothoracic","history":"unknown","reference_creatinine":0.8201,"lab_haemoglobin_last":9.5,"lab_haemoglobin_min":9.5,"lab_haemoglobin_max":9.5,"lab_haemoglobin_count":1,"lab_haematocrit_count":0,"lab_white_cells_count":0,"lab_platelets_count":0,"lab_red_cell_width_count":0,"lab_sodium_count":0,"lab_potassium_count":0,"lab_chloride_count":0,"lab_bicarbonate_count":0,"lab_creatinine_count":0,"lab_urea_nitrogen_count":0,"lab_glucose_count":0,"lab_calcium_count":0,"lab_albumin_count":0,"lab_bilirubin_count":0,"lab_alt_count":0,"lab_ast_count":0,"lab_alkaline_phosphatase_count":0,"lab_inr_count":0,"lab_aptt_count":0,"lab_lactate_count":0,"lab_hba1c_count":0,"lab_crp_count":0,"lab_nt_probnp_count":0,"lab_urine_protein_count":0,"lab_urine_glucose_count":0}');
CREATE TABLE receipts (
	patient_id TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	CONSTRAINT pk_receipts PRIMARY KEY (patient_id, digest)
);
INSERT INTO "receipts" VALUES('p2','9fe32e22daf692091acf9bf78281bf173e6c81129853567b1587a7a03aee9a2a');
INSERT INTO "receipts" VALUES('p1','9fe32e22daf692091acf9bf78281bf173e6c81129853567b1587a7a03aee9a2a');
CREATE TABLE resources (
	kind TEXT NOT NULL, 
	id TEXT NOT NULL, 
	patient_id TEXT, 
	body TEXT NOT NULL, 
	received_at DATETIME NOT NULL, 
	CONSTRAINT pk_resources PRIMARY KEY (kind, id), 
	CONSTRAINT fk_resources_patient_id FOREIGN KEY(patient_id) REFERENCES patients (id) ON DELETE CASCADE
);
INSERT INTO "resources" VALUES('Patient','p1','p1','{"birthDate":"1950-01-01","gender":"female","id":"p1","resourceType":"Patient"}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('ServiceRequest','b1','p1','{"code":{"coding":[{"code":"36.12","system":"http://hl7.org/fhir/sid/icd-9-cm"}],"text":"Coronary bypass"},"id":"b1","intent":"order","occurrenceDateTime":"2024-03-04T13:00:00+00:00","resourceType":"ServiceRequest","status":"active","subject":{"reference":"Patient/p1"}}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Observation','o1','p1','{"code":{"coding":[{"code":"718-7","system":"http://loinc.org"}]},"effectiveDateTime":"2024-03-04T05:00:00+00:00","id":"o1","issued":"2024-03-04T05:30:00+00:00","resourceType":"Observation","status":"final","subject":{"reference":"Patient/p1"},"valueQuantity":{"code":"g/dL","value":9.5}}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Patient','p2','p2','{"birthDate":"1950-01-01","gender":"female","id":"p2","resourceType":"Patient"}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Encounter','e2','p2','{"class":{"code":"IMP"},"hospitalization":{"admitSource":{"coding":[{"code":"gp","system":"urn:any"}]}},"id":"e2","period":{"end":"2024-03-08T12:00:00+00:00","start":"2024-03-04T04:00:00+00:00"},"priority":{"coding":[{"code":"EL","system":"urn:any"}]},"resourceType":"Encounter","status":"finished","subject":{"reference":"Patient/p2"}}','2024-03-04 08:00:00.000000');
INSERT INTO "resources" VALUES('Procedure','x1','p2','{"code":{"coding":[{"code":"36.12","system":"http://hl7.org/fhir/sid/icd-9-cm"}]},"id":"x1","performedDateTime":"2024-03-04T13:00:00+00:00","resourceType":"Procedure","status":"completed","subject":{"reference":"Patient/p2"}}','2024-03-04 08:00:00.000000');
CREATE TABLE settings (
	name TEXT NOT NULL, 
	value TEXT NOT NULL, 
	CONSTRAINT pk_settings PRIMARY KEY (name)
);
INSERT INTO "settings" VALUES('record_options','{"time_zone":"UTC","deaths_lag_days":30}');
INSERT INTO "settings" VALUES('rules','"d3ac9b2240c43715456e725bc7d32aa414e63f433166ded31cccbc638cee001a"');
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
