# Writes comorbidity.json: Rscript comorbidity.R, in this folder, with the package comorbidity.
library(comorbidity)
set.seed(1)

# Every code of up to five characters in ICD-9-CM, and of up to four in ICD-10, whether or not it is in use.
extend <- function(stems, endings) as.vector(t(outer(stems, endings, paste0)))
universe <- list(
  icd9 = extend(c(sprintf("%03d", 0:999), sprintf("V%02d", 0:99)), c("", 0:9, sprintf("%02d", 0:99))),
  icd10 = extend(extend(LETTERS, sprintf("%02d", 0:99)), c("", 0:9))
)
list_of <- function(values) paste0("[", paste(values, collapse = ", "), "]")

section <- function(index, version) {
  codes <- universe[[version]]
  map <- paste(index, version, "quan", sep = "_")
  alone <- comorbidity(data.frame(id = seq_along(codes), code = codes), "id", "code", map, assign0 = FALSE)
  flags <- as.matrix(alone[, -1])
  # Each condition's codes are summarised by how many there are and the sum of their positions.
  members <- apply(flags, 2, function(has) list_of(c(sum(has), sprintf("%.0f", sum(as.numeric(alone$id[has == 1]))))))
  draw <- function(id) {
    listed <- sapply(sample(ncol(flags), sample(1:8, 1), TRUE), function(k) sample(rep(alone$id[flags[, k] == 1], 2), 1))
    data.frame(id = id, code = codes[c(listed, sample(length(codes), 1))])
  }
  rows <- do.call(rbind, lapply(1:60, draw))
  found <- comorbidity(rows, "id", "code", map, assign0 = TRUE)
  total <- score(found, if (index == "charlson") "charlson" else NULL, assign0 = TRUE)
  patients <- sprintf(
    '["%s", "%s", %d]', tapply(rows$code, rows$id, paste, collapse = " "), apply(found[, -1], 1, paste, collapse = ""), total
  )
  sprintf('"%s %s": {"members": %s,\n"patients": [\n%s]}', index, version, list_of(members), paste(patients, collapse = ",\n"))
}

sections <- mapply(section, rep(c("charlson", "elixhauser"), each = 2), c("icd9", "icd10"))
versions <- sprintf('"versions": "%s, comorbidity %s"', R.version.string, packageVersion("comorbidity"))
writeLines(paste0("{", paste(c(versions, sections), collapse = ",\n"), "}"), "comorbidity.json")
