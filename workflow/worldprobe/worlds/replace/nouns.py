"""Nouns for objects. A hyphen joins the words of one name."""


def _names(text: str) -> tuple[str, ...]:
    return tuple(word.replace("-", " ") for word in text.split())


THINGS = _names("""
    book car key letter coat crown cup hat pen ball bell belt bike boat bone boot bottle bowl brick
    brush cake camera candle cap card chair chain clock coin comb cookie desk dish doll door drum
    fan feather fish flag flower fork glass glove guitar hammer horn jacket jar kite knife lamp leaf
    lemon lock map mask medal mirror nail needle net note paper pencil phone photo piano pillow pipe
    plate pot radio ring rock rope rose ruler scarf shell shirt shoe sock spoon stamp stick stone
    sword table ticket tie toy tray vase wallet watch wheel whistle wire apple
""")
RARE_THINGS = _names("""
    abacus accordion amulet anvil astrolabe awl bagpipe banjo barometer bassoon beret bobbin bodkin
    boomerang brooch bugle caliper candelabra canteen carafe castanet cauldron censer chalice chisel
    clarinet cleaver colander corkscrew cornet cravat crossbow crucible cudgel cummerbund cymbal
    decanter doily dulcimer easel epaulet fedora ferrule fez flagon gavel gimlet goblet gong grommet
    gyroscope halberd hammock harmonica harpoon hourglass inkwell javelin kazoo kimono ladle lanyard
    locket lorgnette lute lyre mallet mandolin maraca marionette metronome monocle oboe ocarina
    palette parasol pestle piccolo poncho quill ramekin rapier samovar satchel scabbard sextant
    shuttlecock sickle snorkel spatula sundial tambourine tankard thimble tiara trivet trowel
    tureen ukulele zither
""")
FOODS = _names("""
    onion tomato potato mushroom carrot apple banana orange lemon lime grape pear peach plum cherry
    melon mango coconut olive pepper garlic ginger celery lettuce cabbage spinach broccoli pumpkin
    cucumber corn bean pea rice pasta noodle bread flour sugar salt butter cheese milk cream yogurt
    egg bacon ham sausage beef pork lamb chicken turkey duck salmon tuna cod shrimp crab lobster
    oyster honey jam mustard vinegar oil chocolate coffee tea almond walnut peanut oat barley wheat
    basil mint parsley thyme sage cinnamon vanilla strawberry raspberry blueberry pineapple avocado
    beet leek squash tofu steak cracker biscuit waffle pickle syrup raisin fig sweet-potato
""")
RARE_FOODS = _names("""
    allspice amaranth anchovy anise arrowroot artichoke arugula bergamot borage brie bulgur burdock
    caper caraway cardamom cassava celeriac chanterelle chard chayote chervil chicory chorizo
    clementine couscous cuttlefish daikon damson durian edamame elderberry endive escarole farro
    fennel fenugreek galangal gherkin ghee gnocchi gooseberry gorgonzola guava haddock halloumi
    horseradish jackfruit jicama juniper kefir kohlrabi kombu kumquat lemongrass lingonberry loquat
    lovage lychee mackerel marjoram mascarpone medlar millet miso molasses monkfish morel mulberry
    nori okra orzo pancetta papaya parsnip persimmon plantain pomelo purslane quail quince radicchio
    rambutan rhubarb ricotta rutabaga saffron salsify samphire seitan semolina shallot sorrel spelt
    sumac tahini tamarind taro tarragon water-chestnut bok-choy
""")
