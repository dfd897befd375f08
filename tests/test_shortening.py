from greenline.shortening import shortened


def test_a_text_is_cut_between_words_and_one_without_spaces_keeps_its_start():
    assert shortened("one\n two three", 9) == "one two…"
    assert shortened("購入した商品をカートに表示する", 6) == "購入した商…"
