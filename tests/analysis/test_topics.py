from tests.analysis.models import analyst, asks_for, first_word
from tests.support.provider import Say

RECORDS = """
kinds = ['billing'] * 60 + ['login'] * 34 + ['noise'] * 5 + ['allergy']
records = [{'body': f'{kinds[n % 100]} message {n}'} for n in range(2000)]
"""


def topic_of(text):
    return None if first_word(text) == "noise" else first_word(text)


def test_a_topic_with_one_percent_is_found_though_the_first_reading_passes_over_it(rlm):
    answer = analyst(topic_of, least_mentions=3)
    rlm.provider.script = lambda asked: (
        answer(asked) if "billing message" not in asked.data else common(asked)
    )
    common = analyst(topic_of, least_mentions=20)
    rlm.run(RECORDS)
    call = "llm_topics('Rare topics?', records, field='body'"
    planned = rlm.value(f"{call}, plan=True).calls")
    assert not rlm.provider.requests and not rlm.provider.embeddings
    rlm.ok("rlm_exec", code=f"topics = {call})")
    assert rlm.value("list(topics)[2:]") == ["allergy", "other"]
    assert 0.03 < rlm.value("topics.other") < 0.07
    calls = len(rlm.provider.requests)
    assert calls <= planned < 150
    assert rlm.value(f"[{call}, plan=True).calls, {call}) == topics]") == [0, True]
    assert len(rlm.provider.requests) == calls


def test_n_keeps_the_commonest_and_the_rest_is_other(rlm):
    rlm.provider.script = analyst()
    rlm.run(
        "records = ['Other 0', 'rare 1'] + [f'fees {n}' for n in range(5)] + [f'cards {n}' for n in range(3)]"
    )
    rlm.ok("rlm_exec", code="topics = llm_topics('Two topics?', records, n=2)")
    assert rlm.value("[list(topics), topics.other]") == [["fees", "cards", "other"], 0.2]


def test_a_model_that_names_nothing_is_an_error(rlm):
    rlm.provider.script = lambda asked: Say("No.", 400) if asks_for(asked, "topics") else {}
    assert rlm.error("llm_topics('No topics?', ['a', 'b'])") == "ModelError"
    assert rlm.error("llm_topics('No records?', [])") == "BadInput"


def test_one_record_that_the_provider_refuses_does_not_hide_all_topics(rlm):
    model = analyst()
    rlm.provider.script = lambda asked: Say("No.", 400) if "forbidden" in asked.last else model(asked)
    rlm.run("records = [f'{kind} case {n}' for kind in ('late', 'lost') for n in range(10)] + ['forbidden']")
    assert sorted(rlm.value("list(llm_topics('With a refusal?', records))")) == ["late", "lost", "other"]


def test_a_model_that_needs_small_packs_gets_a_smaller_sample_and_no_failures(rlm):
    def tiring(asked):
        reply = analyst(topic_of)(asked)
        return {id: "other" if id.isdigit() and int(id) > 5 else value for id, value in reply.items()}

    rlm.use_model(f"openai/{rlm.session}")
    rlm.provider.script = tiring
    rlm.run(RECORDS)
    rlm.ok("rlm_session", action="budget", calls=70)
    reply = rlm.ok("rlm_exec", code="topics = llm_topics('Tiring?', records, field='body')")
    assert rlm.value("[topics.sample.failed, len(topics.sample) < 1000, 'login' in topics]") == [
        [],
        True,
        True,
    ]
    assert "MAY BE MISSING" in reply


def test_a_doubt_about_the_samples_labels_is_one_about_the_topics(rlm):
    rlm.configure(model=f"openai/{rlm.session}", concurrency=4)
    rlm.provider.script = analyst(lambda text: "billing" if int(text.split()[-1]) > 2 else None)
    rlm.run("records = [f'billing message {n}' for n in range(1000)]")
    assert '"other" may be low' in rlm.ok("rlm_exec", code="llm_topics('Doubted?', records)")
