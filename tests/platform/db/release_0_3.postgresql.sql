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
CREATE TABLE awaited (
    kind text NOT NULL,
    id text NOT NULL,
    value text NOT NULL
);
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
CREATE TABLE confirmations (
    id bigint NOT NULL,
    operation_id text NOT NULL,
    clinician text NOT NULL,
    at timestamp without time zone NOT NULL,
    answers text NOT NULL
);
CREATE SEQUENCE confirmations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE confirmations_id_seq OWNED BY confirmations.id;
CREATE TABLE deaths (
    patient_id text NOT NULL,
    died date
);
CREATE TABLE deployments (
    id bigint NOT NULL,
    model_version text NOT NULL,
    action text NOT NULL,
    undo_to bigint,
    at timestamp without time zone NOT NULL,
    actor text NOT NULL,
    score text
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
CREATE TABLE identifiers (
    kind text NOT NULL,
    id text NOT NULL,
    value text NOT NULL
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
    banner text,
    tallies text,
    last_read text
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
    inputs text NOT NULL,
    gaps text,
    score text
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
    received_at timestamp without time zone NOT NULL,
    server text
);
CREATE TABLE sessions (
    digest text NOT NULL,
    expires_at timestamp without time zone NOT NULL,
    sealed text NOT NULL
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
ALTER TABLE ONLY confirmations ALTER COLUMN id SET DEFAULT nextval('confirmations_id_seq'::regclass);
ALTER TABLE ONLY deployments ALTER COLUMN id SET DEFAULT nextval('deployments_id_seq'::regclass);
INSERT INTO accesses VALUES (1, '2024-03-04 08:00:00', 'feed', NULL, 'promoted model cbc43d05bffc', NULL, NULL, false);
INSERT INTO accesses VALUES (2, '2024-03-04 08:00:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'opened periop from the patient''s chart', 'p1', NULL, false);
INSERT INTO accesses VALUES (3, '2024-03-04 08:00:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'opened the patient''s page', 'p1', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', true);
INSERT INTO accesses VALUES (4, '2024-03-04 08:01:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'confirmed a score', 'p1', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', false);
INSERT INTO accesses VALUES (5, '2024-03-04 08:01:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'opened the patient''s page', 'p1', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', true);
INSERT INTO accesses VALUES (6, '2024-03-04 08:01:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'gave feedback', 'p1', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', false);
INSERT INTO accesses VALUES (7, '2024-03-04 08:01:00', 'demo-clinician (https://ehr.example.org)', 'Practitioner/demo-clinician', 'opened the patient''s page', 'p1', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', true);
INSERT INTO accesses VALUES (8, '2024-03-04 08:01:00', 'feed', NULL, 'posted records', 'p2', NULL, false);
INSERT INTO accesses VALUES (9, '2024-03-04 14:01:00', 'feed', NULL, 'posted records', 'p2', NULL, false);
INSERT INTO accesses VALUES (10, '2024-03-06 14:01:00', 'feed', NULL, 'loaded a register of deaths, complete until 2024-03-05', NULL, NULL, false);
INSERT INTO confirmations VALUES (1, 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', 'the demo’s clinician', '2024-03-04 08:01:00', '{"operation":"https://fhir.hl7.org.uk/Id/opcs-4|H07.1","seen":{"age":"74 years","urgency":"elective","severity":"xmajor","specialty":"colorectal","cancer":"yes"},"given":{"asa":"III"}}');
INSERT INTO deaths VALUES ('p2', '2024-03-05');
INSERT INTO deployments VALUES (1, 'cbc43d05bffc', 'promoted', NULL, '2024-03-04 08:00:00', 'feed', 'sort');
INSERT INTO feedback VALUES ('d178540d-6621-429d-8f9c-120c2eb9310c', 'Practitioner/demo-clinician', '2024-03-04 08:01:00', 'page', 'agree', '"Frail"');
INSERT INTO identifiers VALUES ('Patient', 'p1', '77');
INSERT INTO models VALUES ('cbc43d05bffc', 'sort', '{
 "format": 1,
 "name": "sort",
 "title": "Surgical Outcome Risk Tool (SORT)",
 "population": "Inpatients aged 16 and over. It was developed without cardiac, neurosurgical, transplant, obstetric and day-case surgery.",
 "citation": "Protopapa KL, Simpson JC, Smith NCE, Moonesinghe SR. Br J Surg 2014;101:1774-1783.",
 "confirmation": "The coefficients agree with the paper and with two public implementations.",
 "errata": [
  "Two public calculators lose the high-risk specialty term through a misspelt label. Here an unknown specialty is reported, and never taken as \"other\"."
 ],
 "notes": [
  "The high-risk specialties are gastrointestinal (colorectal, upper GI, bariatric, hepatobiliary), thoracic and vascular. \"General surgery\" and \"cardiothoracic\" lie on both sides of that line, so they give a range.",
  "The paper does not define cancer further. Wong 2020 counted any primary, nodal or distant malignancy.",
  "SORT''s owners ask that a changed formula not be called SORT, so a recalibrated model takes a name of its own."
 ],
 "synthetic": false,
 "audit_only": false,
 "retrospective": false,
 "inputs": [
  {
   "name": "age",
   "label": "Age",
   "help": "On the day of the operation.",
   "synonyms": [
    "age years",
    "age yrs",
    "age in years",
    "age at operation",
    "age at surgery",
    "patient age"
   ],
   "kind": "number",
   "unit": "years",
   "units": {
    "months": 0.08333333333333333,
    "weeks": 0.019164955509924708,
    "days": 0.0027378507871321013
   },
   "min": 0.0,
   "max": 120.0,
   "whole": false,
   "completed": true
  },
  {
   "name": "asa",
   "label": "ASA physical status",
   "help": "Give the grade alone. The E for an emergency, as in 3E, does not answer the question on urgency.",
   "synonyms": [
    "asa grade",
    "asa class",
    "asa score",
    "asa ps",
    "asa status",
    "asa physical status"
   ],
   "kind": "category",
   "levels": [
    {
     "name": "I",
     "label": "",
     "help": "Healthy",
     "synonyms": []
    },
    {
     "name": "II",
     "label": "",
     "help": "Mild systemic disease",
     "synonyms": []
    },
    {
     "name": "III",
     "label": "",
     "help": "Severe systemic disease",
     "synonyms": []
    },
    {
     "name": "IV",
     "label": "",
     "help": "Severe systemic disease that constantly threatens life",
     "synonyms": []
    },
    {
     "name": "V",
     "label": "",
     "help": "Not expected to survive without the operation",
     "synonyms": []
    },
    {
     "name": "VI",
     "label": "",
     "help": "Brain-dead organ donor",
     "synonyms": []
    }
   ],
   "spans": {},
   "spelling": "asa"
  },
  {
   "name": "urgency",
   "label": "Urgency",
   "help": "The NCEPOD class: how soon after the decision to operate the operation is needed.",
   "synonyms": [
    "ncepod",
    "ncepod urgency",
    "ncepod class",
    "operative urgency",
    "urgency of surgery"
   ],
   "kind": "category",
   "levels": [
    {
     "name": "elective",
     "label": "",
     "help": "Planned in advance",
     "synonyms": [
      "planned",
      "routine"
     ]
    },
    {
     "name": "expedited",
     "label": "",
     "help": "Within days",
     "synonyms": []
    },
    {
     "name": "urgent",
     "label": "",
     "help": "Within hours",
     "synonyms": []
    },
    {
     "name": "immediate",
     "label": "",
     "help": "Within minutes",
     "synonyms": []
    }
   ],
   "spans": {
    "emergency": [
     "urgent",
     "immediate"
    ],
    "emergent": [
     "urgent",
     "immediate"
    ],
    "non-elective": [
     "expedited",
     "urgent",
     "immediate"
    ],
    "scheduled": [
     "elective",
     "expedited"
    ]
   },
   "spelling": "plain"
  },
  {
   "name": "severity",
   "label": "Severity of the operation",
   "help": "How big the operation is, on the five grades of AXA''s list of procedures, which UK insurers use.",
   "synonyms": [
    "surgical severity",
    "procedure severity",
    "operative severity",
    "severity of surgery"
   ],
   "kind": "category",
   "levels": [
    {
     "name": "minor",
     "label": "",
     "help": "Such as removing a small skin lesion",
     "synonyms": [
      "min"
     ]
    },
    {
     "name": "intermediate",
     "label": "",
     "help": "Such as a first inguinal hernia repair",
     "synonyms": [
      "int",
      "moderate"
     ]
    },
    {
     "name": "major",
     "label": "",
     "help": "Such as appendicectomy",
     "synonyms": [
      "maj"
     ]
    },
    {
     "name": "xmajor",
     "label": "extra major",
     "help": "Such as right hemicolectomy or a first hip replacement",
     "synonyms": [
      "xma"
     ]
    },
    {
     "name": "complex",
     "label": "",
     "help": "Such as a revision hip replacement",
     "synonyms": [
      "com"
     ]
    }
   ],
   "spans": {
    "major+": [
     "xmajor",
     "complex"
    ]
   },
   "spelling": "plain"
  },
  {
   "name": "specialty",
   "label": "Surgical specialty",
   "help": "",
   "synonyms": [
    "speciality",
    "surgical specialty",
    "surgical speciality"
   ],
   "kind": "category",
   "levels": [
    {
     "name": "colorectal",
     "label": "",
     "help": "",
     "synonyms": [
      "colorectal surgery",
      "lower GI"
     ]
    },
    {
     "name": "upper GI",
     "label": "",
     "help": "",
     "synonyms": [
      "upper gastrointestinal",
      "upper GI surgery",
      "UGI",
      "oesophagogastric"
     ]
    },
    {
     "name": "bariatric",
     "label": "",
     "help": "",
     "synonyms": [
      "bariatrics",
      "bariatric surgery"
     ]
    },
    {
     "name": "hepatobiliary",
     "label": "",
     "help": "",
     "synonyms": [
      "HPB",
      "hepatopancreatobiliary",
      "hepatobiliary surgery"
     ]
    },
    {
     "name": "thoracic",
     "label": "",
     "help": "",
     "synonyms": [
      "thoracics",
      "thoracic surgery"
     ]
    },
    {
     "name": "vascular",
     "label": "",
     "help": "",
     "synonyms": [
      "vascular surgery"
     ]
    },
    {
     "name": "cardiac",
     "label": "",
     "help": "",
     "synonyms": [
      "cardiac surgery"
     ]
    },
    {
     "name": "orthopaedic",
     "label": "",
     "help": "",
     "synonyms": [
      "orthopaedics",
      "orthopedic",
      "orthopedics",
      "ortho",
      "orthopaedic surgery",
      "orthopedic surgery",
      "T&O",
      "trauma and orthopaedics",
      "trauma & orthopaedics"
     ]
    },
    {
     "name": "spinal",
     "label": "",
     "help": "",
     "synonyms": [
      "spine",
      "spinal surgery"
     ]
    },
    {
     "name": "neurosurgery",
     "label": "",
     "help": "",
     "synonyms": [
      "neuro",
      "neurosurgical"
     ]
    },
    {
     "name": "urology",
     "label": "",
     "help": "",
     "synonyms": [
      "urological"
     ]
    },
    {
     "name": "gynaecology",
     "label": "",
     "help": "",
     "synonyms": [
      "gynecology",
      "gynae",
      "gynaecological"
     ]
    },
    {
     "name": "obstetrics",
     "label": "",
     "help": "",
     "synonyms": [
      "obstetric",
      "obs"
     ]
    },
    {
     "name": "breast",
     "label": "",
     "help": "",
     "synonyms": [
      "breast surgery"
     ]
    },
    {
     "name": "endocrine",
     "label": "",
     "help": "",
     "synonyms": [
      "endocrine surgery"
     ]
    },
    {
     "name": "ENT",
     "label": "",
     "help": "",
     "synonyms": [
      "otolaryngology",
      "ear, nose and throat",
      "ear nose and throat"
     ]
    },
    {
     "name": "maxillofacial",
     "label": "",
     "help": "",
     "synonyms": [
      "maxfax",
      "maxfax-dental",
      "OMFS",
      "oral and maxillofacial",
      "maxillofacial surgery"
     ]
    },
    {
     "name": "ophthalmic",
     "label": "",
     "help": "",
     "synonyms": [
      "ophthalmology",
      "opthalmic"
     ]
    },
    {
     "name": "plastic",
     "label": "",
     "help": "",
     "synonyms": [
      "plastics",
      "plastic surgery"
     ]
    },
    {
     "name": "transplant",
     "label": "",
     "help": "",
     "synonyms": [
      "transplantation",
      "transplant surgery"
     ]
    },
    {
     "name": "endoscopy",
     "label": "",
     "help": "",
     "synonyms": [
      "endoscopic"
     ]
    },
    {
     "name": "interventional radiology",
     "label": "",
     "help": "",
     "synonyms": [
      "IR"
     ]
    },
    {
     "name": "cardiology",
     "label": "",
     "help": "",
     "synonyms": []
    },
    {
     "name": "other",
     "label": "",
     "help": "",
     "synonyms": []
    }
   ],
   "spans": {
    "gastrointestinal": [
     "colorectal",
     "upper GI",
     "bariatric",
     "hepatobiliary"
    ],
    "gastrointestinal surgery": [
     "colorectal",
     "upper GI",
     "bariatric",
     "hepatobiliary"
    ],
    "GI": [
     "colorectal",
     "upper GI",
     "bariatric",
     "hepatobiliary"
    ],
    "general": [
     "colorectal",
     "upper GI",
     "bariatric",
     "hepatobiliary",
     "breast",
     "endocrine",
     "other"
    ],
    "general surgery": [
     "colorectal",
     "upper GI",
     "bariatric",
     "hepatobiliary",
     "breast",
     "endocrine",
     "other"
    ],
    "cardiothoracic": [
     "thoracic",
     "cardiac"
    ],
    "cardiothoracic surgery": [
     "thoracic",
     "cardiac"
    ],
    "obstetrics and gynaecology": [
     "gynaecology",
     "obstetrics"
    ],
    "O&G": [
     "gynaecology",
     "obstetrics"
    ]
   },
   "spelling": "plain"
  },
  {
   "name": "cancer",
   "label": "Cancer",
   "help": "Any primary, nodal or distant malignancy.",
   "synonyms": [
    "has cancer",
    "active cancer"
   ],
   "kind": "category",
   "levels": [
    {
     "name": "no",
     "label": "",
     "help": "",
     "synonyms": []
    },
    {
     "name": "yes",
     "label": "",
     "help": "",
     "synonyms": []
    }
   ],
   "spans": {},
   "spelling": "yes_no"
  }
 ],
 "optional": [],
 "limits": [
  {
   "input": "age",
   "levels": [],
   "min": 16.0,
   "note": "age under 16 is outside the model"
  },
  {
   "input": "asa",
   "levels": [
    "VI"
   ],
   "note": "ASA VI is outside the model"
  }
 ],
 "cautions": [
  {
   "input": "specialty",
   "levels": [
    "cardiac",
    "neurosurgery",
    "transplant",
    "obstetrics"
   ],
   "note": "SORT was not developed on this specialty"
  }
 ],
 "derivations": [],
 "contradictions": [],
 "fills": {},
 "normal": {},
 "scores": {},
 "outcomes": [
  {
   "name": "death",
   "label": "Death within 30 days",
   "mortality": true,
   "horizon_days": 30,
   "internal": false,
   "formula": {
    "kind": "logistic",
    "intercept": -7.366,
    "terms": [
     {
      "label": "",
      "kind": "levels",
      "input": "asa",
      "values": {
       "III": 1.411,
       "IV": 2.388,
       "V": 4.081
      }
     },
     {
      "label": "",
      "kind": "levels",
      "input": "urgency",
      "values": {
       "expedited": 1.236,
       "urgent": 1.657,
       "immediate": 2.452
      }
     },
     {
      "label": "",
      "kind": "levels",
      "input": "specialty",
      "values": {
       "colorectal": 0.712,
       "upper GI": 0.712,
       "bariatric": 0.712,
       "hepatobiliary": 0.712,
       "thoracic": 0.712,
       "vascular": 0.712
      }
     },
     {
      "label": "",
      "kind": "levels",
      "input": "severity",
      "values": {
       "xmajor": 0.381,
       "complex": 0.381
      }
     },
     {
      "label": "",
      "kind": "levels",
      "input": "cancer",
      "values": {
       "yes": 0.667
      }
     },
     {
      "label": "",
      "input": "age",
      "kind": "bands",
      "edges": [65.0,80.0],
      "values": [0.0,0.777,1.591],
      "above": []
     }
    ]
   },
   "explained_by": [],
   "groups": []
  }
 ],
 "panel": false
}
', '2024-03-04 08:00:00', 'file');
INSERT INTO operations VALUES ('fde4b357-c1ff-4a51-9d3c-7e7843004a3b', 'p1', 'b1', 'planned', '2024-03-12 16:00:00', NULL, '{"description":"Right hemicolectomy","written":"https://fhir.hl7.org.uk/Id/opcs-4|H07.1","procedure":"opcs4 H07.1","surgeon":null,"replaces":[],"when":"2024-03-12T16:00:00","zone":null,"offset":0,"in_hospital":false,"other_code":false,"answers":{"age":{"text":"74 years","recorded":"74 years","source":"Date of birth","confirmed":true},"asa":{"source":"Answered by the demo\u2019s clinician","date":"2024-03-04T08:01","confirmed":true,"text":"III"},"urgency":{"text":"elective","recorded":"elective","source":"Booked as routine","confirmed":true},"severity":{"text":"xmajor","recorded":"xmajor","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)","confirmed":true},"specialty":{"text":"colorectal","recorded":"colorectal","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)","confirmed":true},"cancer":{"text":"yes","recorded":"yes","source":"Diagnosis C182","date":"2023-01-05T00:00","confirmed":true}},"fate":null,"incomplete":{"MedicationRequest":"the record system did not send them","MedicationAdministration":"the record system did not send them","Procedure":"the record system could not fetch them"},"read_at":"2024-03-04T08:00:00+00:00","problem":null,"scores":{"sort":{"version":"cbc43d05bffc","prediction":"d178540d-6621-429d-8f9c-120c2eb9310c","problem":null}}}', NULL);
INSERT INTO operations VALUES ('951d57af-f660-4ffb-89d5-b0731213cdf0', 'p2', 'b2', 'performed', '2024-03-04 13:00:00', '2024-03-04 13:00:00', '{"description":"Right hemicolectomy","written":"https://fhir.hl7.org.uk/Id/opcs-4|H07.1","procedure":"opcs4 H07.1","surgeon":null,"replaces":[],"when":"2024-03-04T13:00:00","zone":null,"offset":0,"in_hospital":false,"other_code":true,"answers":{"age":{"text":"74 years","recorded":"74 years","source":"Date of birth"},"asa":{"text":"III","recorded":"III","source":"Observation","date":"2024-03-04T05:00"},"urgency":{"text":"elective","recorded":"elective","source":"Booked as routine"},"severity":{"text":"xmajor","recorded":"xmajor","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"specialty":{"text":"colorectal","recorded":"colorectal","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"cancer":{"text":"yes","recorded":"yes","source":"Diagnosis C182","date":"2023-01-05T00:00"}},"fate":{"operated":"2024-03-04","has_stay":false,"discharged":null,"in_doubt":false,"deceased":true,"died":"2024-03-05"},"incomplete":{},"read_at":null,"problem":null,"scores":{"sort":{"version":"cbc43d05bffc","prediction":"be15bfa9-4de7-4dd1-bdb6-9d3f478eb9cd","problem":null}}}', NULL);
INSERT INTO patients VALUES ('p1', '88e9f1704ce55218', '2024-03-04 08:00:00', false, '2024-03-07 14:01:00', 'p1', '{"name":null,"number":"77","born":"1950-01-01","sex":"female","synthetic":false}', '{"diagnoses":{"held":1,"unread":0},"labs":{"held":1,"unread":0},"patients":{"held":1,"unread":0},"bookings":{"held":1,"unread":0}}', '{"at":"2024-03-04T08:00:00+00:00","gaps":{"Procedure":"the record system could not fetch them","MedicationRequest":"the record system did not send them","MedicationAdministration":"the record system did not send them"},"is_fed":false,"listed":["ServiceRequest/b1"]}');
INSERT INTO patients VALUES ('p2', '038f9367ec343283', '2024-03-04 14:01:00', false, NULL, 'p2', '{"name":null,"number":"p2","born":"1950-01-01","sex":"female","synthetic":false}', '{"diagnoses":{"held":1,"unread":0},"labs":{"held":1,"unread":0},"patients":{"held":1,"unread":0},"operations":{"held":1,"unread":0},"bookings":{"held":1,"unread":0}}', NULL);
INSERT INTO periop_schema VALUES ('0003');
INSERT INTO predictions VALUES ('af7ceac8-d487-4110-b3ec-2c78169f15b9', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', '2024-03-04 08:00:00', 'cbc43d05bffc', '{"death":{"low":0.007931106457793862,"high":0.3212572468913138}}', '{"age":"74 years","urgency":"elective","severity":"xmajor","specialty":"colorectal","cancer":"yes"}', '{"sources":{"age":{"text":"74 years","source":"Date of birth"},"urgency":{"text":"elective","source":"Booked as routine"},"severity":{"text":"xmajor","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"specialty":{"text":"colorectal","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"cancer":{"text":"yes","source":"Diagnosis C182","date":"2023-01-05T00:00"}},"unknown":["ASA physical status"],"open":["asa"]}', 'sort');
INSERT INTO predictions VALUES ('d178540d-6621-429d-8f9c-120c2eb9310c', 'fde4b357-c1ff-4a51-9d3c-7e7843004a3b', '2024-03-04 08:01:00', 'cbc43d05bffc', '{"death":{"low":0.03173763156159821,"high":0.03173763156159821}}', '{"age":"74 years","asa":"III","urgency":"elective","severity":"xmajor","specialty":"colorectal","cancer":"yes"}', '{"sources":{"age":{"text":"74 years","source":"Date of birth"},"asa":{"source":"Answered by the demo\u2019s clinician","date":"2024-03-04T08:01","text":"III"},"urgency":{"text":"elective","source":"Booked as routine"},"severity":{"text":"xmajor","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"specialty":{"text":"colorectal","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"cancer":{"text":"yes","source":"Diagnosis C182","date":"2023-01-05T00:00"}},"confirmed":{"by":"the demo\u2019s clinician","at":"2024-03-04T08:01:00+00:00","is_current":true}}', 'sort');
INSERT INTO predictions VALUES ('be15bfa9-4de7-4dd1-bdb6-9d3f478eb9cd', '951d57af-f660-4ffb-89d5-b0731213cdf0', '2024-03-04 08:01:00', 'cbc43d05bffc', '{"death":{"low":0.03173763156159821,"high":0.03173763156159821}}', '{"age":"74 years","asa":"III","urgency":"elective","severity":"xmajor","specialty":"colorectal","cancer":"yes"}', '{"sources":{"age":{"text":"74 years","source":"Date of birth"},"asa":{"text":"III","source":"Observation","date":"2024-03-04T05:00"},"urgency":{"text":"elective","source":"Booked as routine"},"severity":{"text":"xmajor","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"specialty":{"text":"colorectal","source":"List of operations (Hemicolectomy, right, open; Hemicolectomy, right, laparoscopic)"},"cancer":{"text":"yes","source":"Diagnosis C182","date":"2023-01-05T00:00"}}}', 'sort');
INSERT INTO resources VALUES ('Patient', 'p1', 'p1', '{"birthDate":"1950-01-01","gender":"female","id":"p1","identifier":[{"system":"urn:mrn","value":"77"}],"resourceType":"Patient"}', '2024-03-04 08:00:00', '1ee1db8f');
INSERT INTO resources VALUES ('ServiceRequest', 'b1', 'p1', '{"code":{"coding":[{"code":"H07.1","system":"https://fhir.hl7.org.uk/Id/opcs-4"}],"text":"Right hemicolectomy"},"id":"b1","intent":"order","occurrenceDateTime":"2024-03-12T16:00:00+00:00","priority":"routine","resourceType":"ServiceRequest","status":"active","subject":{"reference":"Patient/p1"}}', '2024-03-04 08:00:00', '1ee1db8f');
INSERT INTO resources VALUES ('Condition', 'c1', 'p1', '{"code":{"coding":[{"code":"C18.2","system":"http://hl7.org/fhir/sid/icd-10"}]},"id":"c1","recordedDate":"2023-01-05","resourceType":"Condition","subject":{"reference":"Patient/p1"}}', '2024-03-04 08:00:00', '1ee1db8f');
INSERT INTO resources VALUES ('Observation', 'o1', 'p1', '{"code":{"coding":[{"code":"718-7","system":"http://loinc.org"}]},"effectiveDateTime":"2024-03-04T05:00:00+00:00","id":"o1","issued":"2024-03-04T05:30:00+00:00","resourceType":"Observation","status":"final","subject":{"reference":"Patient/p1"},"valueQuantity":{"code":"g/dL","value":9.5}}', '2024-03-04 08:00:00', '1ee1db8f');
INSERT INTO resources VALUES ('Patient', 'p2', 'p2', '{"birthDate":"1950-01-01","gender":"female","id":"p2","resourceType":"Patient"}', '2024-03-04 08:01:00', NULL);
INSERT INTO resources VALUES ('ServiceRequest', 'b2', 'p2', '{"code":{"coding":[{"code":"H07.1","system":"https://fhir.hl7.org.uk/Id/opcs-4"}],"text":"Right hemicolectomy"},"id":"b2","intent":"order","occurrenceDateTime":"2024-03-04T13:00:00+00:00","priority":"routine","resourceType":"ServiceRequest","status":"active","subject":{"reference":"Patient/p2"}}', '2024-03-04 08:01:00', NULL);
INSERT INTO resources VALUES ('Observation', 'a2', 'p2', '{"code":{"coding":[{"code":"97816-3","system":"http://loinc.org"}]},"effectiveDateTime":"2024-03-04T05:00:00+00:00","id":"a2","resourceType":"Observation","status":"final","subject":{"reference":"Patient/p2"},"valueCodeableConcept":{"text":"ASA III"}}', '2024-03-04 08:01:00', NULL);
INSERT INTO resources VALUES ('Condition', 'c2', 'p2', '{"code":{"coding":[{"code":"C18.2","system":"http://hl7.org/fhir/sid/icd-10"}]},"id":"c2","recordedDate":"2023-01-05","resourceType":"Condition","subject":{"reference":"Patient/p2"}}', '2024-03-04 08:01:00', NULL);
INSERT INTO resources VALUES ('Procedure', 'x2', 'p2', '{"basedOn":[{"reference":"ServiceRequest/b2"}],"code":{"coding":[{"code":"36.12","system":"http://hl7.org/fhir/sid/icd-9-cm"}]},"id":"x2","performedDateTime":"2024-03-04T13:00:00+00:00","resourceType":"Procedure","status":"completed","subject":{"reference":"Patient/p2"}}', '2024-03-04 14:01:00', NULL);
INSERT INTO settings VALUES ('record_options', '{"feed_has_tests":true}');
INSERT INTO settings VALUES ('rules', '"0716a4e0a03471ec7a49ab6c696153abfb0d910eba837a11f4e3e5fc0c2ea394"');
INSERT INTO settings VALUES ('form_key', '"e9dc73c49cdeb0214bc404adc2afab27ddbbd9b5a0b737d865cead75e0054338"');
INSERT INTO settings VALUES ('feed_carries', '["diagnoses"]');
INSERT INTO settings VALUES ('register_until', '"2024-03-05"');
SELECT pg_catalog.setval('accesses_id_seq', 10, true);
SELECT pg_catalog.setval('confirmations_id_seq', 1, true);
SELECT pg_catalog.setval('deployments_id_seq', 1, true);
ALTER TABLE ONLY periop_schema
    ADD CONSTRAINT periop_schema_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY accesses
    ADD CONSTRAINT pk_accesses PRIMARY KEY (id);
ALTER TABLE ONLY awaited
    ADD CONSTRAINT pk_awaited PRIMARY KEY (kind, id, value);
ALTER TABLE ONLY cards
    ADD CONSTRAINT pk_cards PRIMARY KEY (id);
ALTER TABLE ONLY cases
    ADD CONSTRAINT pk_cases PRIMARY KEY (patient_id, stay_id);
ALTER TABLE ONLY confirmations
    ADD CONSTRAINT pk_confirmations PRIMARY KEY (id);
ALTER TABLE ONLY deaths
    ADD CONSTRAINT pk_deaths PRIMARY KEY (patient_id);
ALTER TABLE ONLY deployments
    ADD CONSTRAINT pk_deployments PRIMARY KEY (id);
ALTER TABLE ONLY estimates
    ADD CONSTRAINT pk_estimates PRIMARY KEY (operation_id, clinician);
ALTER TABLE ONLY feedback
    ADD CONSTRAINT pk_feedback PRIMARY KEY (prediction_id, clinician, at);
ALTER TABLE ONLY identifiers
    ADD CONSTRAINT pk_identifiers PRIMARY KEY (kind, id, value);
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
ALTER TABLE ONLY sessions
    ADD CONSTRAINT pk_sessions PRIMARY KEY (digest);
ALTER TABLE ONLY settings
    ADD CONSTRAINT pk_settings PRIMARY KEY (name);
ALTER TABLE ONLY tokens
    ADD CONSTRAINT pk_tokens PRIMARY KEY (kind, digest);
ALTER TABLE ONLY operations
    ADD CONSTRAINT uq_operations_patient_id_request_id UNIQUE (patient_id, request_id);
CREATE INDEX ix_accesses_at ON accesses USING btree (at);
CREATE INDEX ix_accesses_patient_id ON accesses USING btree (patient_id);
CREATE INDEX ix_awaited_value ON awaited USING btree (value);
CREATE INDEX ix_cards_prediction_id ON cards USING btree (prediction_id);
CREATE INDEX ix_confirmations_operation_id ON confirmations USING btree (operation_id);
CREATE INDEX ix_estimates_prediction_id ON estimates USING btree (prediction_id);
CREATE INDEX ix_identifiers_value ON identifiers USING btree (value);
CREATE INDEX ix_mentions_kind_id ON mentions USING btree (kind, id);
CREATE INDEX ix_operations_status_booked_for ON operations USING btree (status, booked_for);
CREATE INDEX ix_patients_due_at ON patients USING btree (due_at);
CREATE INDEX ix_patients_person_id ON patients USING btree (person_id);
CREATE INDEX ix_predictions_operation_id_made_at ON predictions USING btree (operation_id, made_at);
CREATE INDEX ix_resources_patient_id ON resources USING btree (patient_id);
CREATE INDEX ix_sessions_expires_at ON sessions USING btree (expires_at);
CREATE INDEX ix_tokens_expires_at ON tokens USING btree (expires_at);
CREATE TRIGGER predictions_stand BEFORE UPDATE ON predictions FOR EACH ROW EXECUTE FUNCTION refuse_update();
ALTER TABLE ONLY awaited
    ADD CONSTRAINT fk_awaited_kind_id FOREIGN KEY (kind, id) REFERENCES resources(kind, id) ON DELETE CASCADE;
ALTER TABLE ONLY cards
    ADD CONSTRAINT fk_cards_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY cases
    ADD CONSTRAINT fk_cases_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
ALTER TABLE ONLY confirmations
    ADD CONSTRAINT fk_confirmations_operation_id FOREIGN KEY (operation_id) REFERENCES operations(id) ON DELETE CASCADE;
ALTER TABLE ONLY deaths
    ADD CONSTRAINT fk_deaths_patient_id FOREIGN KEY (patient_id) REFERENCES patients(id) ON DELETE CASCADE;
ALTER TABLE ONLY deployments
    ADD CONSTRAINT fk_deployments_model_version FOREIGN KEY (model_version) REFERENCES models(version);
ALTER TABLE ONLY estimates
    ADD CONSTRAINT fk_estimates_operation_id FOREIGN KEY (operation_id) REFERENCES operations(id) ON DELETE CASCADE;
ALTER TABLE ONLY estimates
    ADD CONSTRAINT fk_estimates_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY feedback
    ADD CONSTRAINT fk_feedback_prediction_id FOREIGN KEY (prediction_id) REFERENCES predictions(id) ON DELETE CASCADE;
ALTER TABLE ONLY identifiers
    ADD CONSTRAINT fk_identifiers_kind_id FOREIGN KEY (kind, id) REFERENCES resources(kind, id) ON DELETE CASCADE;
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
