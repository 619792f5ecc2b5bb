# Simulates the tables in this folder and writes lme4's REML variances to variances.csv.
# Run here with `Rscript fit.R`. The tests read the results; they do not need R.
library(lme4)
set.seed(2024)

designs <- list(
  crossed = list(grid = list(item = 1:20, date = 1:6, wording = 1:4), keep = 1,
                 sd = c(item = 1, date = .4, wording = .5, "item:date" = .3, "item:wording" = .4, "date:wording" = .2)),
  boundary = list(grid = list(item = 1:12, date = 1:5, wording = 1:3, replicate = 1:2), keep = 1,
                  sd = c(item = 1, date = 0, wording = 0, "item:date" = 0, "item:wording" = .4, "date:wording" = 0)),
  unbalanced = list(grid = list(item = 1:30, date = 1:6, wording = 1:4), keep = .6,
                    sd = c(item = 1, date = .4, wording = .5, "item:date" = .3, "item:wording" = .4, "date:wording" = .2)),
  right_wrong = list(grid = list(item = 1:40, date = 1:6, wording = 1:3), keep = .7,
                     sd = c(item = 2, date = .3, wording = 0, "item:date" = 0, "item:wording" = .8, "date:wording" = 0))
)

results <- NULL
for (name in names(designs)) {
  design <- designs[[name]]
  table <- expand.grid(lapply(design$grid, factor))
  table$y <- rnorm(nrow(table), 3, .5)
  for (term in names(design$sd)) {
    groups <- interaction(table[strsplit(term, ":")[[1]]])
    table$y <- table$y + rnorm(nlevels(groups), 0, design$sd[[term]])[groups]
  }
  table$y <- if (name == "right_wrong") as.numeric(table$y > 3) else round(table$y, 3)
  table <- table[runif(nrow(table)) <= design$keep, ]
  write.csv(table, paste0(name, ".csv"), row.names = FALSE, quote = FALSE)
  formula <- reformulate(sprintf("(1 | %s)", names(design$sd)), "y")
  fit <- lmer(formula, table, REML = TRUE, control = lmerControl("bobyqa", optCtrl = list(rhoend = 1e-10)))
  found <- as.data.frame(VarCorr(fit))
  results <- rbind(results, data.frame(design = name, term = sub("Residual", "residual", found$grp),
                                       variance = round(found$vcov, 9), lme4 = as.character(packageVersion("lme4"))))
}
write.csv(results, "variances.csv", row.names = FALSE, quote = FALSE)
