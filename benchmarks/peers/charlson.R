# Times R's comorbidity on the diagnoses in a CSV file, and writes each patient's index to another.
library(comorbidity)
files <- commandArgs(TRUE)
diagnoses <- as.data.frame(data.table::fread(files[1]))
seconds <- Inf
for (run in 1:2) {
  seconds <- min(seconds, system.time({
    found <- comorbidity(diagnoses, "id", "code", "charlson_icd10_quan", assign0 = TRUE, tidy.codes = FALSE)
    index <- score(found, "charlson", assign0 = TRUE)
  })[["elapsed"]])
}
data.table::fwrite(data.frame(id = found$id, index = as.integer(index)), files[2])
cat(seconds, "\n")
