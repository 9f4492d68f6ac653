/* Keeps the tables in docs/ that come from the code up to date. */
#ifndef KILN_TESTS_SUPPORT_MANUAL_H
#define KILN_TESTS_SUPPORT_MANUAL_H

/* Expects the page to be `table` from `heading` on. With KILN_UPDATE_DOCS=1, makes it so. */
void expect_manual_to_end_with(const char *page_path, const char *heading, const char *table);

#endif
