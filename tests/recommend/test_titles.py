"""Titles through the commands and the server: search, their spelling, and those not found."""


def test_the_command_and_the_route_search_alike(cli, trained, serving, club):
    found = cli.json("search", "the", "HAMLTE")
    counts = club.ratings.column_counts[[1, 2]].tolist()
    assert [it["ratings"] for it in found["items"]] == sorted(counts, reverse=True)
    assert {it["title"] for it in found["items"]} == {"Hamlet (1951)", "Hamlet (1952)"}
    assert {*found["items"][0]} == {"item", "title", "genres", "ratings"}
    with serving() as http:
        assert http.get("/v1/search?text=the+HAMLTE").json() == found
    assert "No title matches" in cli("search", "casablanca").stderr


def test_tables_move_the_article_and_data_formats_do_not(cli, trained):
    for command in (
        ("search", "matrix"),
        ("recommend", "--stranger", "--only", "1"),
        ("similar", "2", "--only", "1"),
    ):
        table = cli(*command).stdout
        assert "The Matrix (1950)" in table and "Matrix, The" not in table
        for kind in ("json", "csv"):
            assert "Matrix, The (1950)" in cli(*command, "--format", kind).stdout


def test_one_error_names_every_title_that_is_unmatched_or_ambiguous(cli, trained):
    rated = "--rate", "Casablanca=5", "--rate", "the matrix=4", "--rate", "Hamlet=3"
    error = cli.error("recommend", *rated, "--cart", "Western Stor", "--exclude", "Vertigo")
    error = " ".join(error.split())
    for part in ("Casablanca", "Hamlet (1951), id 2", "Hamlet (1952), id 3", "Vertigo"):
        assert part in error
    assert '"Western Stor"' in error and "Western Story " in error
    for command in (("similar",), ("audience",), ("predict", "--user", "1", "--item")):
        flag = command[-1:] if len(command) > 1 else ()
        error = cli.error(*command, "Casablanca", *flag, "Hamlet")
        assert "Casablanca" in error and "Hamlet (1952)" in error
