operations <- data.frame(
  day = as.Date(c("2024-03-01", NA, "2024-12-31")),
  start = as.POSIXct(c("2024-07-01 00:30", NA, "2024-01-01 23:30"), tz = "Europe/London"),
  pain = factor(c("severe", NA, "none"), c("none", "mild", "severe"), ordered = TRUE),
  died = c(TRUE, NA, FALSE),
  asa = c(3L, NA, 1L),
  age = as.difftime(c(30, NA, 2), units = "weeks"),
  name = c("Zo\u00eb", NA, "Al")
)
class(operations) <- c("tbl_df", "tbl", "data.frame")
saveRDS(operations, "tibble.rds")
