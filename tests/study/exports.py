"""The heart study: the site.yml of each hospital's export, and the clean rows that it must give."""

import numpy as np
import pandas as pd

UCI = {"cleveland": "cleveland", "budapest": "hungarian", "zurich": "switzerland", "longbeach": "va"}
NAMES = [
    "age",
    "sex",
    "cp",
    "trestbps",
    "chol",
    "fbs",
    "restecg",
    "thalach",
    "exang",
    "oldpeak",
    "slope",
    "ca",
    "thal",
    "num",
]
PAINS = ["typical", "atypical", "non-anginal", "asymptomatic"]
CATEGORIES = {"sex": ["F", "M"], "cp": PAINS, "fbs": ["no", "yes"], "exang": ["no", "yes"]}

SITE = """datasets:
  d:
    train: {file}
{reading}
    columns:
      mrn: {{from: patient_id, private: true}}
      visit: {{from: visit_date, date: "{date}", private: true}}
      age: {age}
      sex: {sex}
      cp: {cp}
      trestbps: {{na: [0]}}
      chol: {{na: [0]}}
      fbs: {answers}
      restecg:
      thalach:
      exang: {answers}
      oldpeak:
      slope:
      ca:
      thal:
      disease: {{sql: "iif(num > 0, 'yes', 'no')"}}
    id: mrn
    label: disease
"""
USUAL = {"date": "%Y-%m-%d", "age": "age", "sex": "sex", "cp": "cp", "answers": ""}
CSV = "    format: csv\n    na: ['?']"
HOSPITALS = {
    "cleveland": {"reading": CSV},
    "budapest": {
        "reading": CSV + "\n    decimal: ','",
        "date": "%Y.%m.%d",
        "sex": "{values: {Male: M, Female: F}}",
        "cp": "{sql: lower(cp)}",
        "answers": "{values: {Yes: yes, No: no}}",
    },
    "zurich": {
        "reading": CSV + "\n    decimal: ','\n    encoding: windows-1252",
        "date": "%d.%m.%Y",
        "age": "Alter",
        "sex": "{from: Geschlecht, values: {männlich: M, weiblich: F}}",
        "answers": "{values: {ja: yes, nein: no}}",
    },
    "longbeach": {
        "reading": "    format: xlsx",
        "sex": "{values: {m: M, f: F}}",
        "answers": "{values: {Y: yes, N: no}}",
    },
}


def export_sites(heart):
    """The text of each hospital's site.yml."""
    return {
        name: SITE.format(file=next((heart / "exports").glob(f"{name}.*")), **{**USUAL, **own})
        for name, own in HOSPITALS.items()
    }


def clean_rows(heart, hospital):
    rows = pd.read_csv(heart / f"processed.{UCI[hospital]}.data", names=NAMES, na_values="?").astype(float)
    rows[["chol", "trestbps"]] = rows[["chol", "trestbps"]].replace(0, np.nan)
    for column, categories in CATEGORIES.items():
        rows[column] = rows[column].map(dict(enumerate(categories, 1 if column == "cp" else 0)))
    rows["disease"] = np.where(rows.pop("num") > 0, "yes", "no")
    return rows
